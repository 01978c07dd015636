import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs"
import { join, relative } from "node:path"
import { Reply, type Script } from "../../src/testing/index.ts"

/** A scripted model that makes the call in a prompt such as `subagent {"prompt":"x"}`, and otherwise repeats the prompt. */
export const obedient: Script = ({ messages, latest }) => {
  const last = messages.at(-1)
  if (last?.role === "tool") return Reply.text(last.text)
  const [, tool, args] = /^(\w+) (\{.*)$/s.exec(latest) ?? []
  return tool === undefined ? Reply.text(`Heard: ${latest}`) : Reply.call(tool, args)
}

export const call = (tool: string, args: object) => `${tool} ${JSON.stringify(args)}`

/** The ids of the sessions that have a directory. */
export const housed = (home: string) => {
  const within = (id: string, dir: string): Array<string> => [
    id,
    ...(existsSync(`${dir}/sub-agent`) ? readdirSync(`${dir}/sub-agent`) : []).flatMap((slot) =>
      within(`sub-${id}-${slot.slice(3)}`, `${dir}/sub-agent/${slot}`)
    )
  ]
  return readdirSync(join(home, "sessions"))
    .flatMap((id) => within(id, join(home, "sessions", id)))
    .sort()
}

/** Everything under a folder, by relative path. */
export const contents = (folder: string): Record<string, string> =>
  Object.fromEntries(
    readdirSync(folder, { recursive: true, withFileTypes: true }).map((entry) => {
      const path = join(entry.parentPath, entry.name)
      const content = entry.isFile() ? readFileSync(path, "latin1") : entry.isDirectory() ? "/" : readlinkSync(path)
      return [relative(folder, path), content]
    })
  )
