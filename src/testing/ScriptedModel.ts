import { randomBytes } from "node:crypto"
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { withoutScratch } from "../agent/scratch.ts"
import type { ToolMessage } from "../delegation/Message.ts"
import { messageOf } from "../delegation/text.ts"
import { addRequest, noTokens, noUsage, type Tokens, type Usage } from "../delegation/Usage.ts"
import { anthropic } from "./wire/anthropic.ts"
import { chat } from "./wire/chat.ts"
import { openai } from "./wire/openai.ts"
import { type RawReply, Reply, type Step, type StreamReply } from "./wire/Reply.ts"
import { type Conversation, callId, demand, paired, type Wire } from "./wire/Wire.ts"

export { Reply } from "./wire/Reply.ts"

export interface ScriptedRequest extends Conversation {
  readonly protocol: Wire["protocol"]
  /** Whether the client asked for a stream. If not, the reply goes out whole when its last piece is ready. */
  readonly streams: boolean
  /** How many requests reached the script before this one. */
  readonly index: number
  /** The first user message, less the line in which the bundled agent names a worker's scratch. */
  readonly prompt: string
  /** The latest user message, likewise. */
  readonly latest: string
  /** Every tool result so far. */
  readonly results: ReadonlyArray<ToolMessage>
  readonly headers: IncomingHttpHeaders
  /** The body as it was sent. */
  readonly body: string
  /** Completes when the reply has ended or the client has left. */
  readonly closed: Effect.Effect<void>
}

/** An effect runs on the clock of whoever started the server, and is interrupted if the client leaves. */
export type Script = (request: ScriptedRequest) => Reply | Effect.Effect<Reply>

export interface ScriptedModel {
  /** The base URL, ending in `/v1`, for all three protocols. */
  readonly url: string
  /** The requests that reached the script, in order. */
  readonly requests: ReadonlyArray<ScriptedRequest>
  /** Why requests were refused as a real server would refuse them, and what the script threw. */
  readonly rejections: ReadonlyArray<string>
  /** How many requests are still open. */
  readonly open: () => number
  /** Every request received, with the tokens of the replies that were finished. */
  readonly usage: () => Usage
}

const wires = [chat, anthropic, openai]

const understand = (wire: Wire, body: string, headers: IncomingHttpHeaders) => {
  const json = JSON.parse(body) as { readonly stream?: boolean }
  const conversation = wire.read(json, headers)
  demand(conversation.model, "model is required")
  const messages = paired(conversation.messages)
  return {
    ...conversation,
    protocol: wire.protocol,
    streams: json.stream === true,
    messages,
    prompt: withoutScratch(messages.find(({ role }) => role === "user")?.text ?? ""),
    latest: withoutScratch(messages.findLast(({ role }) => role === "user")?.text ?? ""),
    results: messages.filter((message) => message.role === "tool"),
    headers,
    body
  }
}

/** Puts a reply into a protocol's words. It is billed as its last event goes out. */
const encode = (wire: Wire, request: ScriptedRequest, reply: StreamReply, bill: (tokens: Tokens) => void): RawReply => {
  const id = `${wire.protocol}${randomBytes(6).toString("hex")}`
  const calls = reply.calls.map(({ name, args = {} }, index) => ({
    id: callId(`${id}_${index}`, reply.reasoning !== undefined),
    name,
    arguments: typeof args === "string" ? args : JSON.stringify(args)
  }))
  const [first] = reply.steps
  const limited = reply.ending === "output_limit"
  const { model, streams } = request
  let events = 0
  const nextEvent = (): number => events++
  const outline = { id, model, reasoning: reply.reasoning, hasText: first !== "", calls, limited, nextEvent }

  function* steps(): Generator<Step<string>> {
    let text = ""
    if (streams) yield wire.head(outline)
    for (const step of reply.steps) {
      if (typeof step === "string") text += step
      if (typeof step !== "string") yield step
      else if (streams && step !== "") yield wire.delta(outline, step)
    }
    if (reply.ending === "cut" || reply.ending === "reset") return
    const written = calls.reduce((size, call) => size + call.name.length + call.arguments.length, text.length)
    const tokens = reply.tokens ?? {
      input_tokens: Math.ceil(request.body.length / 4),
      output_tokens: Math.ceil(written / 4)
    }
    bill(tokens)
    yield streams ? wire.tail(outline, text, tokens) : JSON.stringify(wire.whole(outline, text, tokens))
  }
  const headers = { "content-type": streams ? "text/event-stream" : "application/json" }
  return { kind: "raw", steps: steps(), status: 200, headers, ending: reply.ending === "reset" ? "reset" : "complete" }
}

const send = Effect.fnUntraced(function* (response: ServerResponse, reply: RawReply) {
  response.writeHead(reply.status, reply.headers)
  for (const step of reply.steps) {
    if (Effect.isEffect(step)) yield* step
    else response.write(step)
  }
  if (reply.ending === "reset") response.write("", () => response.destroy())
  else response.end()
})

/**
 * A loopback server that speaks Chat Completions, Anthropic Messages and OpenAI Responses, and replies as `script` says.
 * Turn `record` off for a long run, and `requests` stays empty.
 */
const serve = Effect.fnUntraced(function* (
  script: Script,
  { record = true }: { readonly record?: boolean } = {}
): Effect.fn.Return<ScriptedModel, never, Scope.Scope> {
  const fork = yield* FiberSet.makeRuntime<never, void, never>()
  const requests: Array<ScriptedRequest> = []
  const rejections: Array<string> = []
  let [usage, open, index] = [noUsage, 0, 0]

  const bill = (tokens: Tokens): void => {
    usage = { ...addRequest(usage, tokens), requests: usage.requests }
  }

  const answer = Effect.fnUntraced(function* (incoming: IncomingMessage, body: string, closed: Effect.Effect<void>) {
    const wire = wires.find(({ path }) => incoming.url?.split("?")[0] === `/v1${path}`)
    demand(wire, `there is nothing at ${incoming.url}`)
    const request = { ...understand(wire, body, incoming.headers), index: index++, closed }
    if (record) requests.push(request)
    const scripted = script(request)
    const reply = Effect.isEffect(scripted) ? yield* scripted : scripted
    return reply.kind === "raw" ? reply : encode(wire, request, reply, bill)
  })

  const reject = (response: ServerResponse, defect: unknown): Effect.Effect<void> => {
    const reason = messageOf(Cause.originalError(defect))
    rejections.push(reason)
    return response.headersSent ? Effect.sync(() => void response.destroy()) : send(response, Reply.error(400, reason))
  }

  const server = createServer({ noDelay: true, keepAliveTimeout: 600_000 }, (incoming, response) => {
    // A client may ask what kind of server this is, which is no model request.
    if (incoming.method === "GET") return void response.writeHead(404).end()
    const chunks: Array<Buffer> = []
    incoming.on("data", (chunk: Buffer) => chunks.push(chunk))
    incoming.on("end", () => {
      const closed = Effect.unsafeMakeLatch()
      usage = addRequest(usage, noTokens)
      open++
      const fiber = answer(incoming, Buffer.concat(chunks).toString(), closed.await).pipe(
        Effect.flatMap((reply) => send(response, reply)),
        Effect.catchAllDefect((defect) => reject(response, defect)),
        Effect.interruptible,
        fork
      )
      response.on("close", () => {
        open--
        closed.unsafeOpen()
        fiber.unsafeInterruptAsFork(FiberId.none)
      })
    })
  })

  yield* Effect.acquireRelease(
    Effect.async<void>((resume) => {
      server.once("error", (error) => resume(Effect.die(error)))
      server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }, () => resume(Effect.void))
    }),
    () => Effect.async<void>((resume) => server.close(() => resume(Effect.void)).closeAllConnections())
  )
  const { port } = server.address() as AddressInfo
  return { url: `http://127.0.0.1:${port}/v1`, requests, rejections, open: () => open, usage: () => usage }
})

export const ScriptedModel = { serve }
