import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import { together } from "../../src/delegation/together.ts"
import { memoryStore, type Store } from "../../src/delegation/WorkerStore.ts"
import { type DelegationOptions, StorageFailed, type Turn } from "../../src/index.ts"
import { delegating, quiesce } from "./harness.ts"

/** The tool calls that a scripted model makes for each prompt, round by round. It then answers with its results. */
type Plan = Record<string, Array<Array<[name: string, args: object]>>>

const work = (name: string): [string, object] => ["work", { name }]
const delegate = (prompt: string, args = {}): [string, object] => ["subagent", { prompt, ...args }]

/** Nodes that share a store. One dies at a chosen write: that write and all later ones are refused. */
const makeNodes = (plan: Plan, options: DelegationOptions = {}) => {
  const shared = memoryStore()
  const names = new Set<string>()
  const ran: Array<string> = []
  const node = Effect.fnUntraced(function* (writes = Infinity) {
    const died = yield* Effect.makeLatch()
    const fenced = (write: Effect.Effect<void, StorageFailed>) =>
      Effect.suspend(() =>
        writes-- > 0 ? write : Effect.zipRight(died.open, new StorageFailed({ path: "", reason: "sealed" }))
      )
    const store: Store = {
      ...shared,
      append: (log, lines) => fenced(Effect.map(shared.append(log, lines), () => void names.add(log.name))),
      remove: (log) => fenced(Effect.map(shared.remove(log), () => void names.delete(log.name)))
    }
    const turn = Effect.fnUntraced(function* (turn: Turn) {
      while (true) {
        const { messages, last } = yield* turn.nextRound
        yield* turn.reportUsage({ input_tokens: 1, output_tokens: 0 })
        const planned =
          plan[messages[0]!.text]?.[messages.filter((m) => m.role === "assistant" && m.calls.length > 0).length]
        if (planned === undefined || last) {
          const heard = messages.flatMap(({ role, text }) =>
            role === "tool" || text.startsWith("[Outcome") ? [text] : []
          )
          const answer = `${messages[0]!.text}(${heard
            .map(
              (text) =>
                /"answer":"(.*?)"/.exec(text)?.[1] ?? text.replace(/^This call was interrupted.*/, "worked").slice(0, 9)
            )
            .sort()
            .join()})`
          return yield* Effect.as(
            turn.record({ role: "assistant", text: answer, calls: [] }),
            answer.replaceAll('"', "")
          )
        }
        const calls = planned.map(([name, args], n) => ({ id: `call_${n}`, name, arguments: JSON.stringify(args) }))
        yield* turn.record({ role: "assistant", text: "", calls })
        const run = Effect.fnUntraced(function* (call: (typeof calls)[number]) {
          yield* turn.begin(call)
          const tool = turn.tools.find(({ definition }) => definition.name === call.name)
          if (tool === undefined) ran.push(JSON.parse(call.arguments).name)
          if (call.arguments.includes("hang")) yield* Effect.never
          const text = tool === undefined ? "worked" : JSON.stringify(yield* tool.call(call.arguments, call.id))
          yield* turn.record({ role: "tool", callId: call.id, name: call.name, text, failed: false })
        })
        yield* together(calls.map(run))
      }
    })
    const { delegation } = yield* delegating({ turn }, { checkpoints: true, ...options }, store)
    return {
      delegation,
      died,
      seal: Effect.sync(() => void (writes = 0)),
      task: delegation.turn("root", "top", { taskId: "t" })
    }
  })
  return { node, names, ran, shared }
}

it.scoped("a tree that dies at any write goes on elsewhere, and no call runs twice or is lost", () =>
  Effect.gen(function* () {
    const plan: Plan = {
      top: [
        [work("a")],
        [delegate("left"), delegate("right"), delegate("apart", { background: true })],
        [delegate("last")]
      ],
      left: [[work("b")], [delegate("deep"), delegate("aside", { background: true })]],
      deep: [[work("c")]],
      apart: [[work("d")]]
    }
    for (let writes = 0, hasDied = true; hasDied; writes++) {
      const { node, names, ran, shared } = makeNodes(plan, { parallel: 2 })
      hasDied = yield* Effect.scoped(
        Effect.flatMap(node(writes), ({ task, died }) =>
          Effect.raceFirst(Effect.as(died.await, true), Effect.isFailure(task))
        )
      )
      const { task, delegation } = yield* node()
      const { answer } = yield* task
      expect(answer, `${writes}`).toBe(
        "top(apart(worked),last(),left(aside(),deep(worked),worked,{id:sa),right(),worked,{id:sa)"
      )
      expect(ran).toEqual([...new Set(ran)])
      expect((yield* delegation.list("root")).workers.map(({ status }) => status)).toEqual(Array(4).fill("done"))
      expect([...names].filter((name) => name.endsWith(".transcript"))).toEqual([])
      const history = yield* shared.read({ dir: "/sessions/root", name: "transcript" })
      expect(history.filter((line) => line.includes('"text":"top"'))).toHaveLength(1)
    }
  })
)

const stalled = Effect.fnUntraced(function* (plan: Plan, options?: DelegationOptions) {
  const nodes = makeNodes(plan, options)
  yield* Effect.scoped(
    Effect.flatMap(nodes.node(), ({ task, seal }) =>
      Effect.all([Effect.fork(Effect.exit(task)), TestClock.adjust("6 seconds"), seal])
    )
  )
  return { ...nodes, ...(yield* nodes.node()) }
})

it.scoped("a continued worker has only the time that it had left", () =>
  Effect.gen(function* () {
    const { task, delegation } = yield* stalled({
      top: [[delegate("slow", { timeout_s: 10 })]],
      slow: [[work("hang")], [work("hang again")]]
    })
    const turn = yield* Effect.fork(task)
    yield* TestClock.adjust("3999 millis")
    expect((yield* delegation.list("root")).workers).toMatchObject([{ status: "running" }])
    yield* TestClock.adjust("1 millis")
    expect((yield* delegation.list("root")).workers).toMatchObject([{ status: "timed_out" }])
    yield* Fiber.join(turn)
  })
)

it.scoped("a continued turn has only the rounds that it had left, and reports all that it spent", () =>
  Effect.gen(function* () {
    const { task, ran } = yield* stalled({ top: ["a", "hang", "c", "d"].map((name) => [work(name)]) }, { maxRounds: 4 })
    expect(yield* task).toMatchObject({ stop: "round_limit", rounds: 4, usage: { requests: 4 } })
    expect(ran).toEqual(["a", "hang", "c"])
  })
)

it.scoped("another task, a cancel or a delete ends what waits to be continued", () =>
  Effect.gen(function* () {
    const names = ["a", "b", "c"]
    const plan: Plan = { top: [names.map((name) => delegate("slow", { name }))], slow: [[work("hang")]] }
    const { delegation, names: logs } = yield* stalled(plan, { parallel: 3 })
    expect((yield* delegation.cancel("root", "a")).status).toBe("cancelled")
    yield* delegation.delete("root", "b")
    expect((yield* delegation.list("root")).workers).toMatchObject([{ name: "c", status: "running" }, { name: "a" }])
    yield* Effect.zipRight(delegation.turn("root", "other", { taskId: "u" }), quiesce)
    expect((yield* delegation.list("root")).workers.map(({ status }) => status)).toEqual(["interrupted", "cancelled"])
    expect([...logs].filter((name) => name.endsWith(".transcript"))).toEqual([])
  })
)
