import { readdirSync, writeFileSync } from "node:fs"
import { type IncomingMessage, request } from "node:http"
import { text } from "node:stream/consumers"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { beReachable } from "../../src/daemon/privateSocket.ts"
import { Agent } from "../../src/node.ts"
import { Reply } from "../../src/testing/index.ts"
import { makeCatalog } from "../../src/web/Catalog.ts"
import { feed } from "../../src/web/feed.ts"
import { Live } from "../../src/web/page/Live.ts"
import type { Listing } from "../../src/web/protocol.ts"
import { delegating, makeCli } from "../cli/command.ts"
import { makeUi, serveUi } from "./stage.ts"

const answering = delegating({ name: "scout", retained: true }, () => Reply.text("Seen."))

const ask = (address: string, path: string, headers: Record<string, string> = {}, frame?: object) =>
  Effect.promise(async () => {
    const url = new URL(path.replace("TOKEN", new URL(address).searchParams.get("token")!), address)
    const response = await new Promise<IncomingMessage>((resolve) =>
      request(url, { headers, method: frame ? "POST" : "GET" }, resolve).end(frame && JSON.stringify(frame))
    )
    return { status: response.statusCode, headers: response.headers, body: await text(response) }
  })

describe("subagent ui", () => {
  it.scopedLive("needs its token, its own Host and its own Origin, and takes only the page's frames", () =>
    Effect.gen(function* () {
      const { ui, seed, subagent, home, workspace } = yield* makeUi(answering)
      yield* seed("s")
      const { address } = ui
      const { hostname, port, origin } = new URL(address)
      expect(hostname).toBe("127.0.0.1")
      const undo = { type: "undo", session_id: "s" }
      for (const path of ["/?", "/page.js?", "/sessions?search=&limit=9&", "/detail?sessionId=s&", "/orders?"]) {
        const statusOf = (query: string, headers = {}) =>
          Effect.map(ask(address, path + query, headers, path === "/orders?" ? undo : undefined), (it) => it.status)
        expect([
          yield* statusOf(""),
          yield* statusOf("token=TOKENx"),
          yield* statusOf("token=TOKEN", { host: `rebound.example:${port}` }),
          yield* statusOf("token=TOKEN", { origin: "http://127.0.0.1:1" }),
          yield* statusOf("token=TOKEN", { origin: "null" }),
          yield* statusOf("token=TOKEN", { origin }),
          yield* statusOf("token=TOKEN", { host: `localhost:${port}` })
        ]).toEqual([403, 403, 403, 403, 403, 200, 200])
      }
      expect((yield* ask(address, "/events?sessionId=s")).status).toBe(403)
      const policy = (yield* ask(address, "/?token=TOKEN")).headers["content-security-policy"]
      expect(policy).toMatch(/default-src 'none'.*frame-ancestors 'none'/)
      expect(policy).not.toMatch(/unsafe|\*/)

      for (const frame of [
        { type: "task", cwd: workspace, prompt: "go" },
        { type: "delete", session_id: "s" },
        { type: "cancel", session_id: "s", wroker: "scout" },
        { type: "send", session_id: "../s", to: "scout", message: "hi", trigger: true }
      ])
        expect((yield* ask(address, "/orders?token=TOKEN", {}, frame)).status).toBe(400)
      expect((yield* ask(address, "/detail?sessionId=../sessions/s&token=TOKEN")).status).toBe(400)
      expect((yield* ask(address, "/NOTICES.txt?token=TOKEN")).status).toBe(404)
      expect(readdirSync(`${home}/sessions/s`)).not.toContain("owner")
      expect(yield* subagent(["ui", "--port", port])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("it is in use")
      })
    })
  )

  it.scopedLive("lists a damaged session beside the others, and starts no turn without a model", () =>
    Effect.gen(function* () {
      const { seed, home, env, json } = yield* makeCli(answering)
      yield* seed("s")
      yield* seed("bad", "hi")
      writeFileSync(`${home}/sessions/bad/meta.json`, "{")
      const { address } = yield* serveUi({ ...env, SUBAGENT_BASE_URL: undefined, SUBAGENT_MODEL: undefined })
      const list = (query: string) =>
        Effect.map(ask(address, `/sessions?${query}&token=TOKEN`), ({ body }) => JSON.parse(body)).pipe(
          Effect.repeat({ while: ({ rest }: Listing) => rest === "unsearched" })
        )
      expect(yield* list("search=&limit=1")).toMatchObject({ total: 2, rest: "more", sessions: [{ state: "damaged" }] })
      expect((yield* list("search=PROJECT&limit=9")).sessions).toMatchObject([{ id: "s", title: "go", workers: 1 }])

      const send = { type: "send", session_id: "s", to: "scout", message: "again", trigger: true }
      expect((yield* ask(address, "/orders?token=TOKEN", {}, send)).status).toBe(400)
      expect(yield* json("show", "scout")).toMatchObject({ turn: 1, pending: 0 })
    })
  )
})

describe("a session's feed", () => {
  for (const isReachable of [true, false]) {
    it.scopedLive(`follows workers coming and going, ${isReachable ? "from the owner" : "on disk"}`, () =>
      Effect.gen(function* () {
        const { start, workspace } = yield* makeCli(answering)
        const agent = yield* start()
        if (isReachable) yield* Effect.provideService(beReachable, Agent, agent)
        const live = new Live()
        const pull = yield* Stream.toPull(feed(agent.home, makeCatalog(agent.home), "s"))
        const next = Effect.map(pull, (batches) => live.apply([...batches].flat()))
        const until = (isSo: () => boolean) => Effect.repeat(next, { until: isSo })
        yield* agent.run({ sessionId: "s", cwd: workspace, prompt: "hi" })
        yield* until(() => live.summary !== undefined && (live.summary.problem === undefined) === isReachable)

        yield* agent.use({ sessionId: "s" }, (_, delegation) => delegation.subagent("s", { prompt: "job", name: "x" }))
        yield* until(() => live.tree.some(({ row }) => row?.name === "x" && row.status === "done"))
        expect(live.tree.at(-1)?.row?.usage.requests).toBe(1)
        yield* agent.use({ sessionId: "s" }, (_, delegation) => delegation.delete("s", "x"))
        yield* until(() => !live.tree.some(({ row }) => row?.name === "x"))
      })
    )
  }
})
