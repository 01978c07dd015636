// What the generated model of `npm run test:real` cannot make Ollama do, from a scripted server.
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { client, resultsOf, user } from "./harness.ts"

const ollama = Effect.fnUntraced(function* (...lines: Array<object>) {
  const bodies: Array<unknown> = []
  const server = createServer((request, response) => {
    if (request.method === "GET") return void response.end('{"version":"0.24.0"}')
    if (request.url === "/api/show") return void response.end('{"capabilities":["completion","tools"]}')
    void json(request).then((body) => {
      bodies.push(body)
      response.end(lines.map((line) => `${JSON.stringify(line)}\n`).join(""))
    })
  })
  yield* Effect.acquireRelease(
    Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
    () => Effect.sync(() => server.close().closeAllConnections())
  )
  const env = { OLLAMA_HOST: `127.0.0.1:${(server.address() as AddressInfo).port}` }
  return { bodies, ...(yield* client("ollama/qwen3", { env, maxAttempts: 1 })) }
})

it.scoped("thinking and calls that come one to a line, with no ids, go back as they came", () =>
  Effect.gen(function* () {
    const calls = ["a", "b"].map((path) => ({ function: { name: "read", arguments: { path } } }))
    const lines = calls.map((call) => ({ message: { content: "", tool_calls: [call] } }))
    const { ask, bodies } = yield* ollama({ message: { thinking: "Hmm" } }, ...lines, { done: true })
    const { message } = yield* ask()
    yield* ask({ messages: [user("Go"), message, ...resultsOf(message)] })
    const tool_calls = calls.map((call, index) => ({ id: message.calls[index]!.id, ...call }))
    assert.deepNestedInclude(bodies[1], {
      truncate: false,
      "messages[2]": { role: "assistant", content: "", thinking: "Hmm", tool_calls }
    })
  })
)

it.scoped("a model without vision is told so, as Ollama would drop its image in silence", () =>
  Effect.gen(function* () {
    const { ask, bodies } = yield* ollama({ message: { content: "No" }, done: true })
    const image = { type: "image/png", width: 1, height: 1, data: "DATA" }
    yield* ask({ messages: [{ role: "tool", callId: "a", name: "read", text: "", failed: false, image }] })
    assert.match(JSON.stringify(bodies), /^(?!.*DATA).*this model takes none/)
  })
)

it.scoped.each([
  [{ error: "error parsing tool call: raw='{'" }, "server"],
  [{ message: { content: "more" } }, "cut"]
] as const)("a stream that ends with %j is no answer", ([line, kind]) =>
  Effect.gen(function* () {
    const { ask } = yield* ollama({ message: { content: "Half" } }, line)
    assert.deepInclude(yield* Effect.flip(ask()), { kind })
  })
)
