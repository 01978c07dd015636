import type { VNode } from "preact"
import { useEffect } from "preact/hooks"
import { counted, duration, inline } from "../../delegation/wording.ts"
import type { Listing, Summary } from "../protocol.ts"
import { useKeys } from "./keys.ts"
import { Cost, Dot } from "./parts.tsx"
import { go, linkTo, route } from "./state.ts"

const ageOf = ({ state, active_at }: Summary): string => {
  if (state !== "open" && state !== "closed") return state
  const seconds = (Date.now() - active_at) / 1000
  return seconds < 60 ? "now" : duration(seconds).replace(/(?<=[mh]).*/, "")
}

export const Sessions = ({ listing, onMore }: { listing: Listing; onMore: () => void }): VNode => {
  const { sessions, total, rest } = listing
  const current = route.value.session
  const step = (by: number): void => {
    const next = sessions[sessions.findIndex(({ id }) => id === current) + by]
    if (next !== undefined) go(next.id)
    else if (by > 0 && rest === "more") onMore()
  }
  useKeys({ "]": () => step(1), "[": () => step(-1) })
  useEffect(() => document.querySelector("[aria-current=page]")?.scrollIntoView({ block: "nearest" }), [current])

  return (
    <div class="sessions">
      {sessions.map((session) => (
        <a key={session.id} href={linkTo(session.id)} aria-current={session.id === current ? "page" : undefined}>
          <Dot state={session.state} />
          <span class="title">{inline(session.title)}</span>
          <span class="age" data-state={session.state}>
            {ageOf(session)}
          </span>
          <span class="dim about">
            {inline(session.workspace?.split("/").at(-1) ?? "")}
            {session.workers > 0 && ` · ${counted(session.workers, "worker")}`}
          </span>
          <span class="dim age">
            <Cost usage={session.usage} />
          </span>
        </a>
      ))}
      {rest === "unsearched" && <p class="dim">Searching older sessions…</p>}
      {rest === "none" && total > 0 && sessions.length === 0 && <p class="dim">No id, title or workspace matches.</p>}
      {rest === "more" && (
        <button type="button" class="quiet" onClick={onMore}>
          Show more of {total.toLocaleString()}
        </button>
      )}
    </div>
  )
}
