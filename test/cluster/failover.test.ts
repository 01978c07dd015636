import { existsSync, readFileSync } from "node:fs"
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { eventually, stubbornCommand } from "../daemon/command.ts"
import { bash, type Calls, delegating, makeCluster } from "./nodes.ts"
import { describePostgres } from "./postgres.ts"

describePostgres("a cluster that loses a node", (server) => {
  /** A grandchild that has finished one command, is in the middle of a second, and has a third to come. */
  const midway = Effect.gen(function* () {
    const cluster = yield* makeCluster(server())
    const stubborn = stubbornCommand(cluster.workspace)
    const steps: Calls = [bash("echo one >> ran"), bash(stubborn.command), bash("echo three >> ran")]
    const task = cluster.task("s", [delegating([delegating(steps)])], { task_id: "t" })
    return { ...cluster, ...stubborn, task, ran: () => readFileSync(`${cluster.workspace}/ran`, "utf8") }
  })

  for (const signal of ["SIGKILL", "SIGTERM", "SIGSTOP"] as const) {
    it.scopedLive(`continues a grandchild from its last finished step after ${signal}`, () =>
      Effect.gen(function* () {
        const { pair, ownerFirst, task, begun, ran, isRunning, json, sql } = yield* midway
        const nodes = yield* pair
        yield* nodes[0].peer.ask(task)
        const [owner, other] = yield* ownerFirst(nodes, "s")
        yield* begun
        assert.isTrue((yield* other.peer.ask(task)).duplicate)
        owner.child.kill(signal)

        const done = yield* other.peer.take({ type: "done" })
        assert.strictEqual(done.status, "ok")
        assert.include(done.answer, "may have had some or all of its effect")
        const logs = "SELECT * FROM subagent_logs ORDER BY log, epoch, seq"
        const stored = yield* sql(logs)
        if (signal === "SIGSTOP") owner.child.kill("SIGCONT")
        yield* eventually(() => !isRunning())
        assert.strictEqual(ran(), "one\nthree\n")
        const { workers } = yield* json("show", "s")
        assert.deepEqual([workers.length, workers[0].status, workers[0].workers[0].status], [1, "done", "done"])
        assert.deepEqual(yield* sql(logs), stored)
        // No worker was retained, so only the root has a history.
        assert.deepEqual(
          [...new Set(stored.map(({ log }) => log).filter((log) => /transcript/.test(log)))],
          ["transcript"]
        )
      })
    )
  }

  it.scopedLive("takes over a frozen node's private copy, which that node leaves alone when it wakes", () =>
    Effect.gen(function* () {
      const cluster = yield* makeCluster(server(), { SUBAGENT_SANDBOX: "workspace-write" })
      const { pair, ownerFirst, task, workspace, json } = cluster
      const { isRunning } = stubbornCommand(workspace)
      const nodes = yield* pair
      const steps = [bash("echo one >> ran"), bash(`sleep 120; echo ${workspace}/begun`), bash("echo three >> ran")]
      yield* nodes[0].peer.ask(task("s", [delegating(steps, { name: "w", isolation: "worktree" })]))
      const [owner, { peer }] = yield* ownerFirst(nodes, "s")
      yield* eventually(isRunning)
      owner.child.kill("SIGSTOP")
      yield* peer.ask({ type: "follow", session_id: "s" })
      assert.include((yield* peer.take({ type: "done" })).answer, '"status":"applied"')
      assert.strictEqual(readFileSync(`${workspace}/ran`, "utf8"), "one\nthree\n")

      const before = yield* json("diff", "w")
      owner.child.kill("SIGCONT")
      yield* owner.stop("SIGTERM")
      assert.deepEqual(yield* json("diff", "w"), before)
      assert.deepEqual((yield* json("undo", "w")).files, ["ran"])
      assert.isFalse(existsSync(`${workspace}/ran`))
    })
  )

  it.scopedLive("keeps a cancel that came while the task had no node, though its own node died too", () =>
    Effect.gen(function* () {
      const { pair, ownerFirst, task, begun, ran, node, until, json } = yield* midway
      const nodes = yield* pair
      yield* nodes[0].peer.ask(task)
      const [owner, other] = yield* ownerFirst(nodes, "s")
      yield* begun
      yield* owner.stop("SIGKILL")
      other.peer.send({ type: "cancel", session_id: "s" })
      yield* until("SELECT FROM subagent_tasks WHERE is_cancelled")
      yield* other.stop("SIGKILL")

      const { peer } = yield* node(owner.address)
      yield* peer.ask({ type: "follow", session_id: "s" })
      assert.strictEqual((yield* peer.take({ type: "done" })).status, "cancelled")
      assert.strictEqual(ran(), "one\n")
      assert.strictEqual((yield* json("show", "s")).workers[0].status, "cancelled")
    })
  )

  it.scopedLive("stops its commands while the database is away, and goes on when it is back", () =>
    Effect.gen(function* () {
      const { node, task, begun, ran, isRunning } = yield* midway
      const { peer, url } = yield* node()
      yield* peer.ask(task)
      yield* begun
      yield* Effect.acquireUseRelease(
        Effect.promise(server().crash),
        () => eventually(() => !isRunning()),
        () => Effect.promise(server().start)
      )
      assert.strictEqual((yield* peer.take({ type: "done" })).status, "ok")
      assert.strictEqual(ran(), "one\nthree\n")
      const ready = Effect.promise(() => fetch(`${url.replace("ws", "http")}/readyz`))
      yield* Effect.repeat(ready, { until: ({ ok }) => ok })
    })
  )

  it.scopedLive("gives up on a task that keeps killing nodes, and not on one beside it", () =>
    Effect.gen(function* () {
      const { node, task, workspace } = yield* makeCluster(server())
      const hang = (mark: string) => bash(`touch ${mark}; sleep 120`)
      const begun = (mark: string) => eventually(() => existsSync(`${workspace}/${mark}`))
      let latest = yield* node()
      yield* latest.peer.ask(task("beside", [hang("beside1"), hang("beside2"), bash("true")]))
      yield* latest.peer.ask(
        task(
          "killer",
          [1, 2, 3, 4, 5].map((n) => hang(`killer${n}`))
        )
      )
      for (const death of [1, 2, 3, 4]) {
        yield* begun(`killer${death}`)
        if (death <= 2) yield* begun(`beside${death}`)
        yield* latest.stop("SIGKILL")
        latest = yield* node(latest.address)
      }
      for (const session_id of ["killer", "beside"]) yield* latest.peer.ask({ type: "follow", session_id })
      assert.strictEqual((yield* latest.peer.take({ type: "done", session_id: "killer" })).error, "TaskAbandoned")
      assert.strictEqual((yield* latest.peer.take({ type: "done", session_id: "beside" })).status, "ok")
      assert.isFalse(existsSync(`${workspace}/killer5`))
    })
  )
})
