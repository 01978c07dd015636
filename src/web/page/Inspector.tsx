// All about the root or one worker, and what a person can do to it.
import type { VNode } from "preact"
import { useState } from "preact/hooks"
import type { Outcome } from "../../delegation/Result.ts"
import { isActive, isLive, type Worker } from "../../delegation/Worker.ts"
import { counted, inline, spending } from "../../delegation/wording.ts"
import type { Detail, Summary } from "../protocol.ts"
import { order, urlOf, useFetched } from "./api.ts"
import { Changes } from "./Changes.tsx"
import { type Member, nameOf } from "./Live.ts"
import { Button, Dot, Field, Section, Text, useAction } from "./parts.tsx"
import { Steps } from "./Steps.tsx"
import { revision } from "./state.ts"

const factsOf = (row: Worker): ReadonlyArray<string> =>
  [
    row.id,
    row.agent,
    row.model,
    row.tier,
    row.isolation && "private copy",
    row.background && "background",
    row.retained && `retained, turn ${row.turn}`,
    row.stopped_by && `stopped by ${row.stopped_by.replace("_", " ")}`,
    `${counted(row.usage.requests, "request")}, ${spending(row.usage)}`
  ].flatMap((fact) => (fact ? [inline(fact)] : []))

const Check = ({ command, result }: { command: string; result: Outcome["verify"] }): VNode => {
  const code = result?.exit_code
  const verdict = code === 0 ? "Passed" : code ? `Failed with exit code ${code}` : "Stopped"
  return (
    <Section title="Check">
      <p class="check">
        <Dot state={result === undefined ? "waiting" : code === 0 ? "done" : "failed"} />
        <code>{inline(command)}</code>
        <span class="dim">{result ? `${verdict}, after ${counted(result.attempts, "attempt")}` : "No result"}</span>
      </p>
    </Section>
  )
}

/** A message starts a turn if the worker has none. */
const Compose = ({ session_id, member, row }: { session_id: string; member: Member; row: Worker }): VNode => {
  const [message, setMessage] = useState("")
  const action = useAction()
  const send = (): void => {
    if (message.trim() === "") return
    action.run(
      () => order({ type: "send", session_id, to: row.id, message, trigger: true }),
      ({ triggered }) => {
        setMessage((now) => (now === message ? "" : now))
        return triggered ? "Started a turn." : "Queued for its next round."
      }
    )
  }
  return (
    <footer hidden={!isLive(row) && message === ""}>
      {action.notice}
      <div class="compose">
        <Field
          id="message"
          label={`Message ${inline(nameOf(member))}`}
          value={message}
          onChange={setMessage}
          onEnter={send}
        />
        <Button action={action} onPress={send}>
          {isActive(row) ? "Send" : "Send and resume"}
        </Button>
      </div>
    </footer>
  )
}

export const Inspector = ({ member, summary }: { member: Member; summary: Summary }): VNode => {
  const { row } = member
  const subject = { sessionId: summary.id, worker: row?.id }
  const stamp = `${member.stamp} ${revision.value} ${summary.active_at} ${summary.state}`
  const { value: detail, problem } = useFetched<Detail>(urlOf("detail", subject), stamp)
  const isRunning = row ? isActive(row) : summary.state === "running" || summary.state === "asking"
  const { outcome, answer, prompt, mail = [] } = detail ?? {}
  const limit = outcome && "stop" in outcome && outcome.stop !== "answered" && outcome.stop.replace("_", " ")
  const action = useAction()
  const cancel = (): void =>
    action.run(
      () => order({ type: "cancel", session_id: summary.id, worker: row?.id }),
      ({ stopped, status }) => ((stopped ?? status === "cancelled") ? "" : "It had no turn to stop.")
    )

  return (
    <article aria-label={inline(nameOf(member))}>
      <header>
        <div>
          <h2>
            {inline(nameOf(member))} <span class="dim">{inline(row?.intent ?? "")}</span>
          </h2>
          <p class="facts">
            {(row ? factsOf(row) : [counted(detail?.turn ?? 0, "turn")]).map((fact) => (
              <span>{fact}</span>
            ))}
          </p>
        </div>
        {isRunning && (
          <Button action={action} kind="danger" onPress={cancel}>
            {row ? "Cancel" : "Cancel all"}
          </Button>
        )}
      </header>
      {action.notice}
      <div class="panes">
        <div>
          {problem && <Text kind="notice bad">{problem}</Text>}
          {prompt && (
            <Section title="Prompt">
              <Text>{prompt}</Text>
            </Section>
          )}
          {outcome && "error" in outcome && (
            <Section title="Error" aside={<code class="dim">{inline(outcome.error)}</code>}>
              <Text kind="notice bad">{outcome.message}</Text>
            </Section>
          )}
          {answer && (
            <Section title="Answer" aside={limit && <span class="dim">may be incomplete: {limit}</span>}>
              <Text>{answer}</Text>
            </Section>
          )}
          {isRunning && member.text && (
            <Section title="Writing">
              <Text>{member.text}</Text>
            </Section>
          )}
          {row?.verify && <Check command={row.verify} result={outcome?.verify} />}
          {mail.length > 0 && (
            <Section title={row && !isLive(row) ? "Undelivered messages" : "Unread messages"}>
              {mail.map(({ from, text = "" }) => (
                <Text kind="mail">{`${from}: ${text}`}</Text>
              ))}
            </Section>
          )}
          {detail && <Steps steps={detail.steps} runningTurn={isRunning ? detail.turn : undefined} />}
        </div>
        <div>
          {detail && detail.turn > 0 && (
            <Changes key={detail.turn} sessionId={summary.id} row={row} detail={detail} isRunning={isRunning} />
          )}
        </div>
      </div>
      {row && <Compose session_id={summary.id} member={member} row={row} />}
    </article>
  )
}
