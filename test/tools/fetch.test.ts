import type { ServerResponse } from "node:http"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import { makeStage, obedient } from "../agent/stage.ts"
import { loopback } from "./loopback.ts"
import { makeWorld } from "./world.ts"

const typed = (type: string, body: string | Buffer) => (response: ServerResponse) =>
  response.setHeader("content-type", type).end(body)

const long = "é😀".repeat(15_000)

const pages: Record<string, (response: ServerResponse) => unknown> = {
  "/docs/page": typed(
    "text/html",
    '<script>track()</script><h1>Title</h1><p>A &amp; <a href="next">B</a></p><ul>\n <li>one<li><p>two</p></ul><pre>if (a)\n  b</pre><table><tr><td>1</td><td></td><td>2</td></tr></table>'
  ),
  "/moved": (response) => response.writeHead(302, { location: "/docs/page" }).end(),
  "/latin": typed("text/plain; charset=ISO-8859-1", Buffer.from("café", "latin1")),
  "/unknown": typed("text/plain; charset=utf8mb4", "café"),
  "/long": typed("text/plain", long),
  "/loop": (response) => response.writeHead(302, { location: "/loop" }).end(),
  "/file": (response) => response.writeHead(302, { location: "file:///nothing" }).end(),
  "/image": typed("image/png", Buffer.alloc(9)),
  "/huge": (response) => response.end(Buffer.alloc(6 * 1024 * 1024, "a")),
  "/tags": typed("text/html", "<b>".repeat(2001)),
  "/cut": (response) => response.writeHead(200, { "content-length": 99 }).write("half", () => response.destroy()),
  "/missing": (response) => response.writeHead(404).end("No such page")
}

const site = loopback(({ url = "" }, response) => pages[url]?.(response))

it.scopedLive("gives a page as text, with links that can be followed", () =>
  Effect.gen(function* () {
    const [{ call, facts }, origin] = [yield* makeWorld(), yield* site]
    expect(yield* call("fetch", { url: `${origin}/moved`, prompt: "The title" })).toBe(
      `[Redirected to ${origin}/docs/page]\n# Title\nA & B [${origin}/docs/next]\n- one\n- two\nif (a)\n  b\n| 1 | | 2`
    )
    expect(facts).toEqual([{ kind: "call", tool: "fetch", input: `${origin}/moved`, ok: true }])
    for (const path of ["latin", "unknown"]) expect(yield* call("fetch", { url: `${origin}/${path}` })).toBe("café")
    const [first, offset] = (yield* call("fetch", { url: `${origin}/long` })).split(/\n\[More follows\D+(\d+)/)
    expect(first + (yield* call("fetch", { url: `${origin}/long`, offset }))).toBe(long)
  })
)

it.scopedLive("says why a page cannot be given", () =>
  Effect.gen(function* () {
    const [{ failure }, origin] = [yield* makeWorld(), yield* site]
    const reasons = {
      loop: "more than 10 times",
      file: "only http and https",
      image: "not text (image/png)",
      huge: "more than 5242880 bytes",
      tags: "more than 2000 deep",
      cut: "aborted",
      missing: "HTTP 404. No such page"
    }
    for (const [path, reason] of Object.entries(reasons))
      expect(yield* failure("fetch", { url: `${origin}/${path}` })).toContain(reason)
    expect(yield* failure("fetch", { url: "file:///nothing" })).toContain("Invalid url")
    expect(yield* failure("fetch", { url: origin, method: "POST" })).toContain("Invalid method")
  })
)

it.scoped("gives up on a page that never ends, and closes its connection", () =>
  Effect.gen(function* () {
    const { failure, facts } = yield* makeWorld()
    const [asked, closed] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
    const url = yield* loopback((_, response) => {
      response.on("close", () => closed.unsafeOpen()).write("a", () => asked.unsafeOpen())
    })
    const call = yield* Effect.fork(failure("fetch", { url }))
    yield* asked.await
    yield* TestClock.adjust("30 seconds")
    expect(yield* Fiber.join(call)).toContain("within 30s")
    yield* closed.await
    expect(facts).toMatchObject([{ ok: false }])
  })
)

it.scopedLive.each([
  ["workspace-write", "true", true],
  ["workspace-write", "false", false],
  ["read-only", "true", false]
] as const)("under %s with network = %s, a session has it: %s", ([sandbox, network, has]) =>
  Effect.gen(function* () {
    let requests = 0
    const url = yield* loopback((_, response) => response.end(`page ${++requests}`))
    const { start, workspace, model } = yield* makeStage(obedient, { SUBAGENT_NETWORK: network })
    const prompt = JSON.stringify([["WebFetch", { url }]])
    const { answer } = yield* (yield* start()).run({ prompt, cwd: workspace, sandbox })
    expect(answer).toContain(has ? "page 1" : "started without the network")
    expect([model.requests[0]?.tools.includes("fetch"), requests]).toEqual([has, Number(has)])
  })
)
