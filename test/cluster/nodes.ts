import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { Postgres } from "../../scripts/postgres.ts"
import { Reply, type Script } from "../../src/testing/index.ts"
import { makeCli } from "../cli/command.ts"
import { logIn } from "../daemon/peer.ts"
import { ownHost, poolFor } from "./postgres.ts"

export type Calls = ReadonlyArray<readonly [string, object]>

/** Makes the calls that the latest prompt lists, one a round, and answers with their results. `hang` never ends. */
export const listed: Script = ({ messages }) => {
  const start = messages.findLastIndex(({ role, text }) => role === "user" && text.startsWith("[["))
  if (/^hang$/m.test(messages.at(-1)!.text)) return Reply.hang()
  if (start < 0) return Reply.text("plain")
  const results = messages.slice(start).filter(({ role }) => role === "tool")
  const next = (JSON.parse(messages[start]!.text.split("\n")[0]!) as Calls)[results.length]
  return next === undefined ? Reply.text(results.map(({ text }) => text).join("\n")) : Reply.call(...next)
}

export const bash = (command: string) => ["bash", { command }] as const

export const delegating = (calls: Calls, rest: object = {}) =>
  ["subagent", { prompt: JSON.stringify(calls), ...rest }] as const

let nextPort = 17_400

/** A database, a home and a scripted model, and a way to start the built command as a node over them. */
export const makeCluster = Effect.fnUntraced(function* (server: Postgres, env: Record<string, string> = {}) {
  const url = yield* Effect.promise(server.newDatabase)
  const cli = yield* makeCli(listed, { SUBAGENT_DATABASE_URL: url, SUBAGENT_SANDBOX: "danger-full-access", ...env })
  const pool = yield* poolFor(url)
  const sql = (text: string, ...values: Array<unknown>) =>
    Effect.promise(async () => (await pool.query(text, values)).rows)
  const until = (text: string, ...values: Array<unknown>) =>
    Effect.repeat(Effect.delay(sql(text, ...values), "20 millis"), { until: (rows) => rows.length > 0 })

  const node = Effect.fnUntraced(function* (
    given?: string,
    flags: Array<string> = [],
    env: Record<string, string> = {}
  ) {
    const address = given ?? `${ownHost}:${nextPort++}`
    const process = yield* cli.spawned(["serve", "--cluster", address, ...flags], { env })
    yield* process.prints("stdout", "Listening")
    const file = JSON.parse(readFileSync(`${cli.home}/nodes/${address.replace(":", "_")}.json`, "utf8"))
    const stop = (signal: NodeJS.Signals) => Effect.suspend(() => (process.child.kill(signal), process.ended))
    return { ...process, address, url: file.url as string, stop, peer: yield* logIn(file) }
  })

  /** Two nodes that have shared out the shards. */
  const pair = Effect.zipLeft(
    Effect.all([node(), node()], { concurrency: 2 }),
    until("SELECT FROM (SELECT FROM subagent_locks GROUP BY address HAVING count(*) = 150) AS even HAVING count(*) = 2")
  )
  /** The node that has a session open, and then the other. */
  const ownerFirst = <Node extends { readonly address: string }>([a, b]: readonly [Node, Node], id: string) =>
    Effect.map(until("SELECT holder FROM subagent_roots WHERE root = $1", id), ([row]) =>
      row.holder === a.address ? ([a, b] as const) : ([b, a] as const)
    )
  const task = (session_id: string, prompt: Calls | string, rest: object = {}) => ({
    type: "task",
    session_id,
    cwd: cli.workspace,
    prompt: typeof prompt === "string" ? prompt : JSON.stringify(prompt),
    ...rest
  })
  return { ...cli, sql, until, node, pair, ownerFirst, task }
})
