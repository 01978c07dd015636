import type { VNode } from "preact"
import { useEffect, useMemo, useState } from "preact/hooks"
import { counted, inline, spending } from "../../delegation/wording.ts"
import type { Summary, Update } from "../protocol.ts"
import { urlOf } from "./api.ts"
import { Inspector } from "./Inspector.tsx"
import { Live } from "./Live.ts"
import { Text } from "./parts.tsx"
import { Questions } from "./Questions.tsx"
import { isVisible, linkTo, route } from "./state.ts"
import { Tree } from "./Tree.tsx"

/** Every connection starts with a snapshot. A hidden tab lets go, since a browser allows six connections to one server. */
const useLive = (sessionId: string): Live => {
  const live = useMemo(() => new Live(), [sessionId])
  const [attempt, setAttempt] = useState(0)
  useEffect(() => {
    if (!isVisible.value) return
    const source = new EventSource(urlOf("events", { sessionId }))
    source.onmessage = ({ data }: MessageEvent<string>) => live.apply(JSON.parse(data) as Array<Update>)
    // `EventSource` gives up after some failures, so it is not left to reconnect by itself.
    source.onerror = () => {
      source.close()
      setTimeout(() => setAttempt(attempt + 1), 500)
    }
    return () => source.close()
  }, [live, attempt, isVisible.value])
  return live
}

const factsOf = ({ id, workspace, tier, owner, workers, usage }: Summary): ReadonlyArray<string> =>
  workspace === undefined
    ? []
    : [
        id,
        workspace,
        tier,
        owner && `${typeof owner === "number" ? "process" : "node"} ${owner}`,
        counted(workers, "worker"),
        spending(usage)
      ].flatMap((fact) => (fact ? [fact] : []))

export const Session = ({ id }: { id: string }): VNode => {
  const live = useLive(id)
  const { summary } = live
  const member = live.member(route.value.worker)
  if (summary === undefined) return <main />
  return (
    <main>
      <header>
        <a class="back" href={linkTo()}>
          ‹ Sessions
        </a>
        <h1>{inline(summary.title)}</h1>
        <p class="facts">
          {factsOf(summary).map((fact) => (
            <span>{inline(fact)}</span>
          ))}
        </p>
        {summary.problem && <Text kind="notice bad">{summary.problem}</Text>}
      </header>
      {summary.workspace !== undefined && (
        <>
          <Questions live={live} />
          <Tree live={live} summary={summary} />
          {member && <Inspector key={member.id} member={member} summary={summary} />}
        </>
      )}
    </main>
  )
}
