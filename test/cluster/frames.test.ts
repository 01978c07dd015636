import { once } from "node:events"
import { cpSync, existsSync, readdirSync, writeFileSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Worker } from "../../src/delegation/Worker.ts"
import { makeCli } from "../cli/command.ts"
import { eventually } from "../daemon/command.ts"
import { bash, delegating, listed, makeCluster } from "./nodes.ts"
import { describePostgres } from "./postgres.ts"

it.scopedLive("a node refuses to start without an address of its own and a database", () =>
  Effect.gen(function* () {
    const { subagent, home } = yield* makeCli(listed)
    for (const [address, problem] of [
      ["0.0.0.0:7400", "own address"],
      ["[::]:7400", "own address"],
      ["7400", "own address"],
      ["127.0.0.1:7400", "SUBAGENT_DATABASE_URL"]
    ] as const)
      assert.include((yield* subagent(["serve", "--cluster", address])).stderr, problem)
    assert.isFalse(existsSync(home))
  })
)

describePostgres("a cluster", (server) => {
  it.scopedLive("takes every frame on the node that does not own the session", () =>
    Effect.gen(function* () {
      const { pair, ownerFirst, task, sql, base } = yield* makeCluster(server())
      const nodes = yield* pair
      yield* nodes[0].peer.ask(task("s", "hello"))
      yield* nodes[0].peer.take({ type: "done" })
      const [, { peer }] = yield* ownerFirst(nodes, "s")
      const about = (type: string, rest: object = {}) => peer.ask({ type, session_id: "s", ...rest })

      const step = bash(`until test -e ${base}/go; do sleep 0.05; done; touch made`)
      const job = task("s", [delegating([step], { name: "w", retained: true })], { task_id: "\0" })
      const { id } = yield* peer.ask(job)
      yield* peer.take({ type: "worker_tool_start" })
      writeFileSync(`${base}/go`, "")
      const done = yield* peer.take({ type: "done", id })
      assert.strictEqual(done.status, "ok")
      const again = yield* peer.ask(job)
      assert.isTrue(again.duplicate)
      assert.strictEqual((yield* peer.take({ type: "done", id: again.id })).answer, done.answer)
      assert.strictEqual((yield* peer.ask({ ...job, prompt: "another" })).error, "TaskIdUsed")
      assert.strictEqual((yield* peer.ask(task("s", "mine", { tenant: "other" }))).error, "NotPermitted")
      assert.deepEqual((yield* about("undo", { worker: "w" })).files, ["made"])

      assert.strictEqual((yield* about("watch")).type, "watching")
      assert.isTrue((yield* about("send", { to: "w", message: "hang", trigger: true })).triggered)
      assert.strictEqual((yield* about("cancel", { worker: "w" })).status, "cancelled")
      assert.strictEqual((yield* about("send", { to: "nobody", message: "Hello" })).error, "UnknownWorker")

      // The very next frames find the task.
      peer.send(task("s", [bash("sleep 120")], { id: "last" }))
      const [busy, status, cancelled] = yield* Effect.all(
        [peer.ask(task("s", "more")), about("status"), about("cancel")],
        { concurrency: 3 }
      )
      assert.deepEqual([busy.error, status.running, cancelled.stopped], ["SessionBusy", true, true])
      const last = yield* peer.take({ type: "done", id: "last" })
      assert.strictEqual(last.status, "cancelled")
      assert.isBelow(peer.frames.indexOf(last), peer.frames.indexOf(cancelled))

      yield* peer.ask(task("s", [delegating([bash("sleep 121")])]))
      yield* peer.take({ type: "worker_tool_start", arguments: '{"command":"sleep 121"}' })
      const { row } = peer.all("worker").at(-1)!
      assert.isTrue((yield* peer.ask({ type: "cancel", session_id: row.session_id })).stopped)
      assert.include((yield* peer.take({ type: "done" })).answer, "ChildCancelled")

      assert.strictEqual((yield* about("delete")).type, "deleted")
      assert.strictEqual((yield* about("follow")).error, "NoTask")
      assert.isEmpty(
        yield* sql(
          "SELECT FROM subagent_logs UNION ALL SELECT FROM subagent_tasks WHERE coalesce(task, done) IS NOT NULL"
        )
      )
    })
  )

  it.scopedLive("is seen and steered with ls, show, send, cancel, rm and ui", () =>
    Effect.gen(function* () {
      const { pair, ownerFirst, task, json, subagent, model, spawned } = yield* makeCluster(server())
      const nodes = yield* pair
      yield* nodes[0].peer.ask(task("s", [["subagent", { prompt: "hang", name: "w", retained: true }]]))
      const [owner] = yield* ownerFirst(nodes, "s")
      yield* eventually(() => model.requests.length === 2)
      // A reply waits for the writes before it, which `ls` reads.
      yield* owner.peer.ask({ type: "status", session_id: "s" })

      const [listing] = yield* json("ls")
      assert.deepEqual([listing.id, listing.owner, listing.workers[0].status], ["s", owner.address, "running"])
      assert.strictEqual((yield* json("send", "w", "Mind the tests")).pending, 1)
      assert.include((yield* subagent(["show", "w"])).stdout, "Mind the tests")
      assert.include((yield* subagent(["run", "--session", "s", "hello"])).stderr, "cluster's home")
      const ui = yield* spawned(["ui"])
      const [printed] = yield* Effect.promise(() => once(ui.child.stdout, "data"))
      const page = new URL(/http\S+/.exec(printed)![0])
      const fromPage = (path: string, frame?: object) =>
        Effect.promise(async () => {
          const init = frame && { method: "POST", body: JSON.stringify(frame) }
          return (await fetch(new URL(`${path}&${page.searchParams}`, page), init)).json()
        })
      expect(yield* fromPage("/sessions?search=&limit=9")).toMatchObject({
        sessions: [{ id: "s", owner: owner.address, workers: 1 }]
      })
      expect(yield* fromPage("/orders?", { type: "send", session_id: "s", to: "w", message: "Hi" })).toMatchObject({
        pending: 2
      })
      assert.isTrue((yield* json("cancel", "w")).stopped)
      assert.include((yield* nodes[0].peer.take({ type: "done" })).answer, "ChildCancelled")
      assert.include((yield* subagent(["rm", "s"])).stdout, "Deleted s")
      assert.isEmpty(yield* json("ls"))
    })
  )

  it.scopedLive("bounds its queue, and on a drain finishes what runs and leaves the rest to the next node", () =>
    Effect.gen(function* () {
      const { node, task, sql, until, workspace } = yield* makeCluster(server(), {
        SUBAGENT_MAX_TASKS: "1",
        SUBAGENT_MAX_QUEUED: "1"
      })
      const { peer, child, ended, url } = yield* node(undefined, ["--drain", "60"])
      yield* peer.ask(task("a", [bash("until test -e go; do sleep 0.05; done")]))
      yield* until("SELECT FROM subagent_tasks WHERE starts > 0")
      assert.isTrue((yield* peer.ask(task("b", "hello"))).queued)
      assert.strictEqual((yield* peer.ask(task("c", "hello"))).error, "QueueFull")

      child.kill("SIGTERM")
      const readiness = Effect.promise(async () => (await fetch(`${url.replace("ws", "http")}/readyz`)).text())
      yield* Effect.repeat(readiness, { until: (text) => text.includes("shutting down") })
      assert.strictEqual((yield* peer.ask(task("d", "hello"))).error, "ShuttingDown")
      writeFileSync(`${workspace}/go`, "")
      yield* ended
      assert.deepEqual(yield* sql("SELECT session_id FROM subagent_tasks WHERE done IS NULL"), [{ session_id: "b" }])
      const next = yield* node()
      for (const session_id of ["a", "b"]) yield* next.peer.ask({ type: "follow", session_id })
      assert.strictEqual((yield* next.peer.take({ type: "done", session_id: "a" })).status, "ok")
      assert.strictEqual((yield* next.peer.take({ type: "done", session_id: "b" })).answer, "plain")
    })
  )

  it.scopedLive("takes over a single machine's sessions whole, and refuses another home or database", () =>
    Effect.gen(function* () {
      const { node, home, seed, json, task, subagent, base, model } = yield* makeCluster(server())
      cpSync("test/fixtures/home-v1", home, { recursive: true })
      yield* seed("s", JSON.stringify([delegating([bash("true")])]))
      const shown = Effect.forEach(["s", "survey"], (id) =>
        Effect.map(json("show", id), ({ workers, usage, answer }) => ({
          statuses: workers.map(({ id, status }: Worker) => [id, status]),
          usage,
          answer
        }))
      )
      const before = yield* shown
      const { peer } = yield* node()
      assert.deepEqual(yield* shown, before)
      for (const session_id of ["s", "survey"]) yield* peer.ask({ type: "watch", session_id })
      assert.isEmpty(
        ["s", "survey"].flatMap((id) => readdirSync(`${home}/sessions/${id}`).filter((file) => file.endsWith(".jsonl")))
      )
      assert.deepEqual(yield* shown, before)
      yield* peer.ask(task("s", "And now?"))
      yield* peer.take({ type: "done" })
      assert.include(model.requests.at(-1)!.prompt, "subagent")

      const start = (env: Record<string, string>) => subagent(["serve", "--cluster", "127.0.0.1:1"], { env })
      assert.include((yield* start({ SUBAGENT_HOME: `${base}/other` })).stderr, "another home")
      const other = yield* Effect.promise(server().newDatabase)
      assert.include((yield* start({ SUBAGENT_DATABASE_URL: other })).stderr, "another database")
    })
  )

  it.scopedLive("prunes its tables, and deletes what is past its retention", () =>
    Effect.gen(function* () {
      const { node, task, sql, until, home } = yield* makeCluster(server())
      const first = yield* node()
      for (const frame of [task("plain", "hello"), task("named", "hello", { task_id: "t" })]) {
        yield* first.peer.ask(frame)
        yield* first.peer.take({ type: "done" })
      }
      yield* first.stop("SIGTERM")
      yield* sql("UPDATE subagent_tasks SET ended_at = now() - interval '2h'")
      const second = yield* node()
      assert.deepEqual(yield* until("SELECT max(session_id) AS id FROM subagent_tasks HAVING count(*) = 1"), [
        { id: "named" }
      ])
      yield* second.stop("SIGTERM")

      yield* node(undefined, [], { SUBAGENT_RETENTION: "1s" })
      yield* eventually(() => readdirSync(`${home}/sessions`).length === 0)
      yield* until(
        "SELECT WHERE NOT EXISTS (SELECT FROM subagent_tasks UNION ALL SELECT FROM subagent_logs UNION ALL SELECT FROM subagent_roots)"
      )
    })
  )
})
