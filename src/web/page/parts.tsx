import type { ComponentChildren, VNode } from "preact"
import { useState } from "preact/hooks"
import { type Tokens, totalTokens } from "../../delegation/Usage.ts"
import { block, dollars, spending, tokenCount } from "../../delegation/wording.ts"
import type { Result } from "./api.ts"

/** Untrusted text of any number of lines. */
export const Text = ({ children, kind = "" }: { children: string; kind?: string }): VNode => (
  <div class={`text ${kind}`}>{block(children)}</div>
)

export const Section = (props: { title: string; aside?: ComponentChildren; children: ComponentChildren }): VNode => (
  <section aria-label={props.title}>
    <header>
      <h3>{props.title}</h3>
      {props.aside}
    </header>
    {props.children}
  </section>
)

export const Dot = ({ state }: { state: string }): VNode => <span class="dot" data-state={state} aria-hidden="true" />

/** Dollars where the price is known, and otherwise tokens. */
export const Cost = ({ usage }: { usage: Tokens }): VNode => (
  <span title={spending(usage)}>
    {usage.cost_usd === undefined ? tokenCount(totalTokens(usage)).replace(/tokens?/, "tok") : dollars(usage.cost_usd)}
  </span>
)

export interface Action {
  readonly isBusy: boolean
  /** How the latest order ended. */
  readonly notice: VNode
  readonly run: <A>(send: () => Promise<Result<A>>, onReply: (reply: A) => string) => void
}

/** One order at a time, and none while `isHeldBack`. */
export const useAction = (isHeldBack = false): Action => {
  const [{ isSent = false, value, problem }, set] = useState<Result<string> & { isSent?: boolean }>({})
  const isBusy = isSent || isHeldBack
  return {
    isBusy,
    notice: (
      <div role="status">
        {(problem ?? value) && <Text kind={problem ? "notice bad" : "notice"}>{problem ?? value ?? ""}</Text>}
      </div>
    ),
    run: (send, onReply) => {
      if (isBusy) return
      set({ isSent: true })
      void send().then(({ value, problem }) =>
        set({ value: value === undefined ? undefined : onReply(value), problem })
      )
    }
  }
}

interface ButtonProps {
  readonly action: Action
  readonly onPress: () => void
  readonly kind?: "primary" | "danger"
  readonly children: ComponentChildren
}

/** The second click of a double click is ignored: it would redo an undo, or allow the question that came next. */
export const Button = ({ action, onPress, kind, children }: ButtonProps): VNode => (
  <button type="button" class={kind} aria-disabled={action.isBusy} onClick={({ detail }) => detail < 2 && onPress()}>
    {children}
  </button>
)

/** Enter submits, and Shift+Enter adds a line. */
export const Field = (props: {
  id?: string
  label: string
  value: string
  onChange: (value: string) => void
  onEnter?: (() => void) | undefined
}): VNode => (
  <textarea
    id={props.id}
    rows={1}
    aria-label={props.label}
    placeholder={props.label}
    value={props.value}
    onInput={({ currentTarget }) => props.onChange(currentTarget.value)}
    onKeyDown={(event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || props.onEnter === undefined) return
      event.preventDefault()
      props.onEnter()
    }}
  />
)
