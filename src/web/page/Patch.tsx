import { parsePatch, type StructuredPatch } from "diff"
import type { VNode } from "preact"
import { useMemo, useState } from "preact/hooks"
import { clip } from "../../delegation/text.ts"
import { block, counted, inline } from "../../delegation/wording.ts"

/** What is drawn until someone asks for more. */
const limits = { files: 50, openFiles: 8, lines: 400, lineLength: 5000 }

const kinds: Readonly<Record<string, string>> = { "+": "added", "-": "removed", " ": "same" }

interface Line {
  readonly kind: string
  readonly number?: number
  readonly text: string
}

const linesOf = ({ hunks }: StructuredPatch): ReadonlyArray<Line> =>
  hunks.flatMap(({ oldStart, newStart, lines }, index) => {
    let [before, after] = [oldStart, newStart]
    const numbered = lines.map((text): Line => {
      const kind = kinds[text.charAt(0)]
      if (kind === undefined) return { kind: "gap", text }
      if (kind !== "added") before++
      return { kind, number: kind === "removed" ? before - 1 : after++, text: text.replace(/\r$/, "") }
    })
    return index === 0 ? numbered : [{ kind: "gap", text: "⋯" }, ...numbered]
  })

const pathOf = (file: StructuredPatch): string =>
  ((file.isDelete ? file.oldFileName : file.newFileName) ?? "").replace(/^[ab]\//, "")

const More = ({ count, noun, onClick }: { count: number; noun: string; onClick: () => void }): VNode | null =>
  count <= 0 ? null : (
    <button type="button" class="quiet" onClick={onClick}>
      {counted(count, `more ${noun}`)}
    </button>
  )

const File = ({ file, startsOpen }: { file: StructuredPatch; startsOpen: boolean }): VNode => {
  const lines = linesOf(file)
  const [isOpen, setOpen] = useState(startsOpen && lines.length <= limits.lines)
  const [limit, setLimit] = useState(limits.lines)
  const count = (wanted: string): number => lines.filter(({ kind }) => kind === wanted).length
  const mode = file.oldMode && file.newMode && `${file.oldMode} → ${file.newMode}`
  return (
    <details class="file" open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <code>{inline(pathOf(file))}</code>
        {[file.isCreate && "new", file.isDelete && "deleted", file.isBinary && "binary", mode].map(
          (mark) => mark && <span class="mark">{mark}</span>
        )}
        <span data-state="done">+{count("added")}</span>
        <span data-state="failed">−{count("removed")}</span>
      </summary>
      {isOpen &&
        lines.slice(0, limit).map(({ kind, number, text }) => (
          <div class={`line ${kind}`} data-number={number}>
            {block(clip(text, limits.lineLength))}
          </div>
        ))}
      <More count={lines.length - limit} noun="line" onClick={() => setLimit(limit * 4)} />
    </details>
  )
}

/** `files` can name more than the patch does, such as a file that is too large for snapshots. */
export const Patch = ({ patch, files }: { patch: string; files: ReadonlyArray<string> }): VNode => {
  const [limit, setLimit] = useState(limits.files)
  return useMemo(() => {
    const parsed = patch === "" ? [] : parsePatch(patch)
    const shown = new Set(parsed.map(pathOf))
    const all = [
      ...parsed.map((file, at) => (
        <File key={`${at} ${pathOf(file)}`} file={file} startsOpen={at < limits.openFiles} />
      )),
      ...files.filter((path) => !shown.has(path)).map((path) => <code class="file bare">{inline(path)}</code>)
    ]
    return (
      <>
        {all.slice(0, limit)}
        <More count={all.length - limit} noun="file" onClick={() => setLimit(limit * 4)} />
      </>
    )
  }, [patch, files, limit])
}
