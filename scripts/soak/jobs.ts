// A prompt here is a job in JSON: it tells the scripted model which calls to make, and how to end.
import { PCGRandom } from "effect/Utils"
import type { ScriptedCall } from "../../src/testing/wire/Reply.ts"

export const faults = ["cut", "reset", "overloaded", "rate limited"] as const

export interface Job {
  /** Its answer repeats this, so that an answer that reaches the wrong caller shows. */
  readonly tag: string
  readonly rounds: ReadonlyArray<ReadonlyArray<ScriptedCall>>
  /** `gather` waits until nine jobs with the same tag are being worked on at once. */
  readonly ending: "answer" | "slow" | "hang" | "refuse" | "gather" | (typeof faults)[number]
  /** What it does when the runtime sends its answer back. Without one it only answers again. */
  readonly onConflict?: ScriptedCall | undefined
  readonly onFailedCheck?: ScriptedCall | undefined
}

export const promptOf = (job: Job): string => JSON.stringify(job)

export const answerOf = (job: Job): string => `Answer to ${job.tag}.`

/** An argument of every long command, by which to find the survivors of this run. It also bounds their life. */
export const commandMark = `180.${process.pid}`

/** A seeded source of jobs and choices. */
export class Dice {
  private readonly random: PCGRandom
  private readonly name: string
  private serial = 0

  constructor(seed: number, stream: number) {
    this.random = new PCGRandom(seed, stream, 0, stream)
    this.name = `p${stream}`
  }

  below(bound: number): number {
    return this.random.integer(bound)
  }

  chance(percent: number): boolean {
    return this.random.number() * 100 < percent
  }

  /** One of the keys, in proportion to its weight. */
  among<Key extends string>(weights: Record<Key, number>): Key {
    const entries = Object.entries(weights) as Array<[Key, number]>
    let left = this.random.number() * entries.reduce((sum, [, weight]) => sum + weight, 0)
    return (entries.find(([, weight]) => (left -= weight) < 0) as [Key, number])[0]
  }

  tag(): string {
    return `${this.name}-${++this.serial}`
  }

  message(): string {
    return `Steer ${this.tag()}.`
  }
}

export const plainJob = (dice: Dice): Job => ({ tag: dice.tag(), rounds: [], ending: "answer" })

/** It answers only if its session has all nine of its slots. */
export const slotCheck = (dice: Dice): Job => {
  const prompt = promptOf({ tag: dice.tag(), rounds: [], ending: "gather" })
  return { ...plainJob(dice), rounds: [Array(9).fill({ name: "subagent", args: { prompt, isolation: "none" } })] }
}

/** These get a copy by default, which costs several times what the rest of a delegation does. */
const isolatedPercent = 2

/** A 429 is rare, since each one slows every session of the daemon down for a second or two. */
const endings = { answer: 80, slow: 10, hang: 4, refuse: 2, cut: 1, reset: 1, overloaded: 1, "rate limited": 0.05 }

/** It leaves a process behind that has left its group and ignores SIGTERM. */
const command = (isEndless: boolean): ScriptedCall => {
  const stray = `trap '' TERM; setsid sleep ${commandMark} & echo ran > /tmp/out; cat /tmp/out`
  return { name: "bash", args: { command: isEndless ? `${stray}; sleep ${commandMark}` : stray } }
}

/** `commands` is the percentage of children that run one. */
export const rootJob = (dice: Dice, commands: number): Job => {
  const delegation = (depth: number, retained: boolean, tag = dice.tag()): ScriptedCall => {
    const ending = dice.among(endings)
    const rounds: Array<ReadonlyArray<ScriptedCall>> = []
    if (dice.chance(commands)) rounds.push([command(ending === "hang" || dice.chance(30))])
    if (dice.chance(15)) rounds.push([{ name: "read", args: { path: "README" } }])
    if (!retained && depth < 4 && dice.chance(25)) rounds.push(...work(depth + 1))
    const isEndless = ending === "hang" || JSON.stringify(rounds[0] ?? "").includes(`; sleep ${commandMark}`)
    const timeout_s = isEndless || dice.chance(3) ? (1 + dice.below(isEndless ? 900 : 100)) / 1000 : undefined
    const isolation = dice.chance(isolatedPercent) ? undefined : "none"
    const prompt = promptOf({ tag, rounds, ending })
    return { name: "subagent", args: { prompt, timeout_s, retained, name: tag, isolation } }
  }

  const work = (depth: number): Job["rounds"] => {
    const shape = dice.among({ few: 70, crowd: depth === 1 ? 8 : 0, retained: 22 })
    if (shape !== "retained") {
      // A crowd is more than there are slots.
      const length = shape === "crowd" ? 12 : 1 + dice.below(3)
      return [Array.from({ length }, () => delegation(depth, false))]
    }
    const to = dice.tag()
    const send = (trigger: boolean) => [{ name: "subagent_send", args: { to, message: dice.message(), trigger } }]
    const erase = dice.chance(20) ? [[{ name: "subagent_delete", args: { id: to } }]] : []
    return [[delegation(depth, true, to)], send(false), send(dice.chance(70)), ...erase]
  }

  return { ...plainJob(dice), rounds: [...work(1), ...work(1)] }
}
