import { createServer, request } from "node:http"
import { type AddressInfo, connect, createServer as createRelay, type Server, type Socket } from "node:net"
import type { LanguageModelV4, LanguageModelV4StreamPart } from "@ai-sdk/provider"
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Redacted from "effect/Redacted"
import * as Scope from "effect/Scope"
import { checkModel, type ModelSettings } from "../../src/model/Model.ts"
import { routeOf } from "../../src/model/providers.ts"
import { Reply, ScriptedModel } from "../../src/testing/ScriptedModel.ts"
import { client, envFor, key, models, protocols, resultsOf, setup, tools, user } from "./harness.ts"

describe("checkModel", () => {
  const check = (model: string | undefined, settings: Partial<ModelSettings>) =>
    Either.match(checkModel({ env: {}, ...settings }, model), {
      onLeft: ({ message }) => message,
      onRight: ({ provider, endpoint }) => `${provider} ${endpoint}`
    })

  it.each([
    [undefined, {}, "Set SUBAGENT_MODEL"],
    ["gpt-5", {}, "not of the form provider/name"],
    ["constructor/x", {}, 'The provider "constructor" is unknown'],
    ["openai/gpt-5", { env: { OPENAI_API_KEY: " " }, apiKey: Redacted.make(key) }, "Set OPENAI_API_KEY"],
    ["openai/gpt-5", { env: { OPENAI_API_KEY: "a\nb" } }, "Copy the key again"],
    ["m", { baseUrl: "http://a.test", env: { HTTP_PROXY: "socks5://b.test" } }, "HTTP_PROXY is not an http"],
    ["m", { baseUrl: "localhost:8080" }, "SUBAGENT_BASE_URL is not an http or https URL"]
  ])("says what to set for %s with %j", (model, settings, advice) => assert.include(check(model, settings), advice))

  it.each([
    ["OpenRouter/a/b", { env: { OPENROUTER_API_KEY: `${key}\r\n` } }, "openrouter https://openrouter.ai/api/v1"],
    [
      "anthropic/x",
      { env: { ANTHROPIC_API_KEY: key, ANTHROPIC_BASE_URL: "https://gateway.test/" } },
      "anthropic https://gateway.test/v1"
    ],
    ["ollama/x", { env: { OLLAMA_HOST: "0.0.0.0" } }, "ollama http://127.0.0.1:11434/v1"],
    ["ollama/x", { env: { OLLAMA_HOST: "box.test:9" } }, "ollama http://box.test:9/v1"],
    ["openai/x", { baseUrl: "http://me:secret@box.test/v1/?key=secret" }, "custom http://box.test/v1"]
  ])("finds %s with %j", (model, settings, found) => assert.strictEqual(check(model, settings), found))
})

it.each([
  ["https://api.model.test", "other.test, .Model.test", true],
  ["https://model.test", "*.model.test", true],
  ["https://model.test", "model.test:443", true],
  ["http://[fd00::1]:8080", "fd00::1", true],
  ["https://model.test", "*", true],
  ["https://model.test", "model.test:80", false],
  ["https://mymodel.test", "model.test,", false]
])("%s with NO_PROXY=%s is reached directly: %s", (baseUrl, NO_PROXY, isDirect) => {
  const route = Either.getOrThrow(routeOf({ baseUrl, env: { HTTP_PROXY: "proxy.test:3128", NO_PROXY } }, "m"))
  assert.propertyVal(route, "proxy", isDirect ? undefined : "http://proxy.test:3128")
})

it.scoped("a base URL gets its own key, and never a provider's", () =>
  Effect.gen(function* () {
    const { url, requests } = yield* ScriptedModel.serve(() => Reply.text("Hi"))
    for (const apiKey of [undefined, Redacted.make("mine")]) {
      yield* (yield* client("openai/gpt-5", { baseUrl: `${url}/chat/completions/`, apiKey, env: envFor(url) })).ask()
    }
    assert.deepStrictEqual(
      requests.map(({ model, headers }) => [model, headers.authorization]),
      [
        ["openai/gpt-5", undefined],
        ["openai/gpt-5", "Bearer mine"]
      ]
    )
  })
)

const listen = (server: Server) =>
  Effect.acquireRelease(
    Effect.async<string>(
      (resume) =>
        void server.listen(0, "127.0.0.1", () =>
          resume(Effect.succeed(`127.0.0.1:${(server.address() as AddressInfo).port}`))
        )
    ),
    () => Effect.sync(() => server.close())
  )

describe.each(protocols)("over %s", (protocol) => {
  it.scoped("a remote server is reached through the proxy, and a loopback one is not", () =>
    Effect.gen(function* () {
      const { url } = yield* ScriptedModel.serve(() => Reply.text("Hi"))
      const proxied: Array<string> = []
      const proxy = yield* listen(
        createServer((incoming, response) => {
          const target = new URL(incoming.url!)
          proxied.push(target.host)
          incoming.pipe(
            request(
              new URL(target.pathname, url),
              { method: "POST", headers: incoming.headers, agent: false },
              (reply) => reply.pipe(response)
            )
          )
        })
      )
      for (const env of [
        { ...envFor("http://model.test/v1"), http_proxy: proxy },
        { ...envFor(url), HTTP_PROXY: `http://${proxy}` }
      ]) {
        const { ask } = yield* client(models[protocol], { env, maxAttempts: 1 })
        for (const _ of [1, 2]) assert.strictEqual((yield* ask()).message.text, "Hi")
      }
      assert.deepStrictEqual(proxied, ["model.test", "model.test"])
    })
  )

  it.scoped("an https server is asked for with a tunnel", () =>
    Effect.gen(function* () {
      const tunnels: Array<string | undefined> = []
      const proxy = yield* listen(
        createServer().on("connect", ({ url }, socket) => {
          tunnels.push(url)
          socket.end("HTTP/1.1 403 Forbidden\r\n\r\n")
        })
      )
      const { ask } = yield* client(models[protocol], {
        env: { ...envFor("https://model.test/v1"), HTTPS_PROXY: proxy },
        maxAttempts: 1
      })
      assert.include((yield* Effect.flip(ask())).message, "The proxy refused a tunnel with HTTP 403")
      assert.deepStrictEqual(tunnels, ["model.test:443"])
    })
  )

  it.scoped("a proxy that never answers holds up neither an interrupt nor the close", () =>
    Effect.gen(function* () {
      const [asked, closed] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
      const proxy = yield* listen(
        createRelay((socket) => socket.on("data", () => asked.unsafeOpen()).on("close", () => closed.unsafeOpen()))
      )
      const scope = yield* Scope.make()
      const env = { ...envFor("https://model.test/v1"), HTTPS_PROXY: proxy }
      const { ask } = yield* Scope.extend(client(models[protocol], { env }), scope)
      const fiber = yield* Effect.fork(ask())
      yield* asked.await
      assert.isTrue(Exit.isInterrupted(yield* Fiber.interrupt(fiber)))
      yield* Effect.zipRight(Scope.close(scope, Exit.void), closed.await)
    })
  )

  it.scoped("a redirect is not followed", () =>
    Effect.gen(function* () {
      const { ask, server } = yield* setup(() => Reply.error(307, "Moved", { location: "/v1/elsewhere" }), protocol)
      assert.deepInclude(yield* Effect.flip(ask()), { kind: "refused", status: 307 })
      assert.lengthOf(server.requests, 1)
    })
  )

  it.scoped("a request on a connection that the server has closed is sent again, once and unseen", () =>
    Effect.gen(function* () {
      const server = yield* ScriptedModel.serve(() => Reply.text("Hi"))
      let [connections, isDown] = [0, false]
      // As llama.cpp does, it serves one request on each connection and does not say so.
      const relay = yield* listen(
        createRelay({ noDelay: true }, (socket) => {
          connections++
          const upstream = connect(Number(new URL(server.url).port), "127.0.0.1")
          socket.on("data", (bytes) => (isDown || upstream.bytesRead > 0 ? socket.destroy() : upstream.write(bytes)))
          socket.on("close", () => upstream.destroy())
          upstream.on("error", () => socket.destroy()).pipe(socket)
        })
      )
      const { ask, seen } = yield* client(models[protocol], { env: envFor(`http://${relay}/v1`), maxAttempts: 1 })
      yield* Effect.replicateEffect(ask(), 4)
      assert.deepStrictEqual([seen.text.length, seen.usage.length, server.requests.length, seen.logs], [4, 4, 4, []])
      isDown = true
      assert.deepInclude(yield* Effect.flip(ask()), { kind: "connection", attempts: 1 })
      assert.strictEqual(connections, 5)
    })
  )

  it.scoped("requests in a row share one connection, which closes with the layer", () =>
    Effect.gen(function* () {
      const { url } = yield* ScriptedModel.serve(() => Reply.call("read"))
      const sockets: Array<Socket> = []
      const closed = yield* Effect.makeLatch()
      const relay = yield* listen(
        createRelay({ noDelay: true }, (socket) => {
          sockets.push(socket.on("close", () => closed.unsafeOpen()))
          socket.pipe(connect(Number(new URL(url).port), "127.0.0.1").on("error", () => socket.destroy())).pipe(socket)
        })
      )
      const scope = yield* Scope.make()
      const { ask } = yield* Scope.extend(client(models[protocol], { env: envFor(`http://${relay}/v1`) }), scope)
      yield* Effect.replicateEffect(ask(), 5)
      assert.lengthOf(sockets, 1)
      yield* Effect.zipRight(Scope.close(scope, Exit.void), closed.await)
    })
  )
})

it.scoped("Anthropic is asked to cache the system prompt and the history, and a last round keeps the prefix", () =>
  Effect.gen(function* () {
    const { ask, server } = yield* setup(() => Reply.call("read"), "anthropic")
    const task = user("Go")
    const { message } = yield* ask({ messages: [task] })
    yield* ask({ messages: [task, message, ...resultsOf(message)], tools: [], withheld: tools })
    const [first, last] = server.requests.map(({ body }) => JSON.parse(body))
    const marked = [last.system[0], last.messages[0].content[0], last.messages[2].content[0]]
    for (const block of marked) assert.deepStrictEqual(block.cache_control, { type: "ephemeral" })
    assert.deepStrictEqual([last.tools, last.system, last.messages[0]], [first.tools, first.system, first.messages[0]])
    assert.deepStrictEqual(last.tool_choice, { type: "none" })
  })
)

it.scoped("OpenAI is asked to store nothing, return reasoning encrypted and leave optional arguments optional", () =>
  Effect.gen(function* () {
    const { ask, server } = yield* setup(() => Reply.text("Hi"), "openai")
    yield* ask()
    const { store, include, tools } = JSON.parse(server.requests[0]!.body)
    assert.deepStrictEqual([store, include, tools[0].strict], [false, ["reasoning.encrypted_content"], false])
  })
)

it.scoped.each(["anthropic", "openai"] as const)("reasoning that %s no longer accepts is left out", (protocol) =>
  Effect.gen(function* () {
    const { ask, server } = yield* setup(() => Reply.text("Hi", { reasoning: "Plan" }), protocol)
    const stale = JSON.parse(JSON.stringify((yield* ask()).message).replace("Plan", "Changed"))
    yield* ask({ messages: [user("Go"), stale, user("More")] })
    assert.lengthOf(server.rejections, 1)
    assert.notInclude(server.requests[1]!.body, "Changed")
  })
)

it.scoped("an embedder's own model is used first, and must finish", () =>
  Effect.gen(function* () {
    const usage = { inputTokens: { total: 7 }, outputTokens: { total: 3 } }
    const parts = [
      { type: "text-delta", id: "1", delta: "Mine" },
      { type: "finish", usage, finishReason: { unified: "stop" } }
    ] as Array<LanguageModelV4StreamPart>
    const doStream = async () => ({
      stream: new ReadableStream({
        start(controller) {
          for (const part of parts) controller.enqueue(part)
          controller.close()
        }
      })
    })
    const mine = { provider: "mine", modelId: "scripted", doStream } as unknown as LanguageModelV4
    const { ask, server } = yield* setup(() => Reply.text("Theirs"), "chat", {
      languageModels: { [models.chat]: mine }
    })
    const reply = yield* ask()
    assert.deepStrictEqual(
      [reply.message.text, reply.tokens],
      ["Mine", { input_tokens: 7, output_tokens: 3, cached_tokens: 0 }]
    )
    parts.pop()
    assert.include((yield* Effect.flip(ask())).message, "before it was finished")
    parts.push({ type: "finish", usage, finishReason: { unified: "interrupted" } } as LanguageModelV4StreamPart)
    assert.include((yield* Effect.flip(ask())).message, "before it was finished")
    assert.isEmpty(server.requests)
  })
)

it.scoped.each([
  ["v3", "You cannot see this image"],
  ["v4", '"data":{"type":"data","data":"AAAA"}']
])(
  "an embedder's own model of %s is sent an image only in the shape that it takes",
  ([specificationVersion, expected]) =>
    Effect.gen(function* () {
      let sent = ""
      const usage = { inputTokens: {}, outputTokens: {} }
      const doStream = async ({ prompt }: { prompt: unknown }) => {
        sent = JSON.stringify(prompt)
        return { stream: ReadableStream.from([{ type: "finish", usage, finishReason: { unified: "stop" } }]) }
      }
      const mine = {
        specificationVersion,
        provider: "mine",
        modelId: "scripted",
        doStream
      } as unknown as LanguageModelV4
      const { ask } = yield* setup(() => Reply.text("Theirs"), "chat", { languageModels: { [models.chat]: mine } })
      const image = { type: "image/png", data: "AAAA", width: 1, height: 1 } as const
      yield* ask({
        messages: [
          { role: "user", text: "Look" },
          { role: "assistant", text: "", calls: [{ id: "1", name: "read", arguments: "{}" }] },
          { role: "tool", callId: "1", name: "read", text: "An image", failed: false, image }
        ]
      })
      assert.include(sent, expected!)
    })
)
