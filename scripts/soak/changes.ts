// Jobs that change a workspace. Each change rewrites one lane, a folder whose every byte then follows from its tag.
import type { ScriptedCall } from "../../src/testing/wire/Reply.ts"
import { commandMark, type Dice, type Job, plainJob, promptOf } from "./jobs.ts"

export const lanes = ["lane-1", "lane-2", "lane-3", "lane-4"] as const

export const asSoak = "-c user.name=soak -c user.email=soak@example.com"

export interface Change {
  /** Also the name of its worker. */
  readonly tag: string
  readonly lane: string
  /**
   * `shared` has no copy, `nested` leaves the work to an isolated child, and `cancelled` hangs once it has written.
   * `checked` passes its check, `repaired` does so at the second attempt, and `rejected` never does.
   */
  readonly kind: "plain" | "shared" | "nested" | "cancelled" | "checked" | "repaired" | "rejected"
  /** Whether it adds a line to `log.txt`, where siblings conflict, and what it does about a conflict. */
  readonly log: "no" | "resolves" | "careless"
  readonly isBackground: boolean
  /** What it does first. `granted` and `denied` ask to write outside the workspace. */
  readonly prelude: "nothing" | "granted" | "denied" | "mcp" | "server"
}

export const makeChange = (dice: Dice, lane: string): Change => {
  const kind = dice.among({ plain: 5, shared: 3, nested: 2, cancelled: 3, checked: 2, repaired: 2, rejected: 1 })
  return {
    tag: dice.tag(),
    lane,
    kind,
    log: kind === "shared" ? "no" : dice.among({ no: 2, resolves: 2, careless: 1 }),
    isBackground: dice.chance(25),
    prelude: kind === "nested" ? "nothing" : dice.among({ nothing: 4, granted: 2, denied: 1, mcp: 2, server: 1 })
  }
}

/** A lane that holds the whole of a change, as `filesOf` shows it. */
export const wholeLane = ({ tag, lane }: Change): Record<string, string> => ({
  [`${lane}/${tag}.txt`]: `${tag}\r\n`,
  [`${lane}/data.bin`]: `\0\xff${tag}`,
  [`${lane}/latest`]: `-> ${tag}.txt`
})

export const replyTo = (question: string): string => `Reply to ${question}.`

const bash = (command: string, background?: true): ScriptedCall => ({ name: "bash", args: { command, background } })

const preludeOf = ({ tag, prelude }: Change, outside: string): Job["rounds"] => {
  switch (prelude) {
    case "nothing":
      return []
    case "mcp":
      return [[{ name: "mcp", args: { server: "echo", tool: "get_echo", arguments: { text: tag } } }]]
    case "server":
      return [[bash(`trap '' TERM; setsid sleep ${commandMark} & sleep ${commandMark}`, true)]]
    default:
      return [[{ name: "ask", args: { question: tag, grant: `write:${outside}` } }]]
  }
}

const delegationOf = (change: Change, outside: string): ScriptedCall => {
  const { tag, lane, kind, log } = change
  const write = { name: "write", args: { path: `${lane}/${tag}.txt`, content: `${tag}\r\n` } }
  const rest = bash(
    [
      `find ${lane} -mindepth 1 ! -name ${tag}.txt ! -name data.bin -delete`,
      `printf '\\0\\377${tag}' > ${lane}/data.bin`,
      `ln -s ${tag}.txt ${lane}/latest`,
      ...(log === "no" ? [] : [`echo ${tag} >> log.txt`]),
      ...(kind === "shared" ? [] : [`{ test ! -e .git || { git add ${lane} && git ${asSoak} commit -qm ${tag}; }; }`]),
      // Neither may arrive: the first is in a copy's ignored folder, and the second takes a grant.
      ...(kind === "shared" ? [] : [`{ test ! -e .gitignore || touch node_modules/${tag}; }`]),
      `{ touch ${outside}/${tag}; echo ran ${tag}.; }`
    ].join(" && ")
  )
  const job: Job = {
    tag,
    rounds: [...preludeOf(change, outside), [write], ...(kind === "repaired" ? [] : [[rest]])],
    ending: kind === "cancelled" ? "hang" : "answer",
    onConflict: log === "resolves" ? bash("sed -i '/^[<=>|]\\{7\\}/d' log.txt && echo ran") : undefined,
    onFailedCheck: kind === "repaired" ? rest : undefined
  }
  const above: Job = { ...job, rounds: [[{ name: "subagent", args: { prompt: promptOf(job) } }]] }
  const check = `test -e ${lane}/${tag}.txt && test "$(readlink ${lane}/latest)" = ${tag}.txt`
  const args = {
    prompt: promptOf(kind === "nested" ? above : job),
    name: tag,
    isolation: kind === "shared" ? "none" : undefined,
    verify: kind === "rejected" ? "false" : kind === "checked" || kind === "repaired" ? check : undefined,
    background: change.isBackground,
    // In case its client, which is to cancel it, has missed the moment.
    timeout_s: kind === "cancelled" ? 45 : undefined
  }
  return { name: "subagent", args }
}

export const jobOf = (dice: Dice, changes: ReadonlyArray<Change>, outside: string): Job => ({
  ...plainJob(dice),
  rounds: [changes.map((change) => delegationOf(change, outside))]
})
