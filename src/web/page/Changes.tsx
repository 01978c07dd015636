import type { VNode } from "preact"
import { useState } from "preact/hooks"
import { isUnapplied, type Worker } from "../../delegation/Worker.ts"
import { counted, inline, mergeWords } from "../../delegation/wording.ts"
import type { Detail, Changes as Stored } from "../protocol.ts"
import { order, urlOf, useFetched } from "./api.ts"
import { Patch } from "./Patch.tsx"
import { Button, Section, Text, useAction } from "./parts.tsx"
import { revision } from "./state.ts"

interface Props {
  readonly sessionId: string
  readonly row: Worker | undefined
  readonly detail: Detail
  readonly isRunning: boolean
}

const listed = (words: string, paths: ReadonlyArray<string> = []): string =>
  paths.length === 0 ? "" : `${words}: ${paths.join(", ")}`

export const Changes = ({ sessionId, row, detail, isRunning }: Props): VNode => {
  const [turn, setTurn] = useState(detail.turn)
  const ended = detail.steps.filter(({ outcome }) => outcome !== undefined).length
  const { value: changes, problem } = useFetched<Stored>(
    urlOf("changes", { sessionId, worker: row?.id, turn }),
    `${ended} ${isRunning} ${row?.merge} ${revision.value}`
  )
  const isLatest = turn === detail.turn
  const merge = isLatest ? row?.merge : undefined
  const isHeld = isLatest && row !== undefined && isUnapplied(row)
  const canUndo = changes?.turn === turn && changes.files.length > 0 && !isHeld && !(isLatest && isRunning)
  const action = useAction()

  const undo = (): void =>
    action.run(
      () => order({ type: "undo", session_id: sessionId, worker: row?.id, turn }),
      ({ status, files, unrestored }) => {
        const done = `${status === "undone" ? "Undid" : "Brought back"} the change to ${counted(files.length, "file")}.`
        const lost = listed("\nSnapshots leave these out, so they did not come back", unrestored)
        return status === "nothing" ? "There was nothing to undo." : done + lost
      }
    )

  const apply = (): void =>
    action.run(
      () => order({ type: "apply", session_id: sessionId, worker: row?.id }),
      ({ status, files, conflicts }) =>
        status === "conflict"
          ? listed("Nothing was applied, because it conflicts with later edits in", conflicts)
          : `Applied the change to ${counted(files.length, "file")}.`
    )

  const remarks = [
    merge && merge !== "nothing" && `It worked in a private copy; ${mergeWords[merge]}.`,
    merge === "conflict" && listed("Conflicts", detail.outcome?.merge?.conflicts),
    isLatest && detail.outcome?.merge?.branch && `Its commits are on ${detail.outcome.merge.branch}.`,
    listed("These changed while another turn's command was running too", changes?.shared),
    changes?.files.length === 0 && (changes.has_snapshots ? "No files changed." : "Snapshots are off."),
    changes && changes.patch === undefined && "It is too large to show here. `subagent diff` prints it."
  ]
  const controls = (
    <>
      {changes?.undone && <span class="mark">undone</span>}
      {detail.turn > 1 && (
        <select aria-label="Turn" value={turn} onChange={({ currentTarget }) => setTurn(Number(currentTarget.value))}>
          {Array.from({ length: detail.turn }, (_, at) => (
            <option value={at + 1}>Turn {at + 1}</option>
          ))}
        </select>
      )}
      {isHeld && (
        <Button action={action} kind="primary" onPress={apply}>
          Apply
        </Button>
      )}
      {canUndo && (
        <Button action={action} onPress={undo}>
          {changes.undone ? "Redo" : "Undo"}
        </Button>
      )}
    </>
  )
  return (
    <Section title="Changes" aside={controls}>
      {action.notice}
      {problem && <Text kind="notice bad">{problem}</Text>}
      {remarks.map((remark) => remark && <p class="dim">{inline(remark)}</p>)}
      {changes && <Patch patch={changes.patch ?? ""} files={changes.files} />}
    </Section>
  )
}
