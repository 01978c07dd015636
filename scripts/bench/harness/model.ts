// The scripted model. It has the wire formats of `ScriptedModel` without its checks and fibers, which would be timed too.
import { once } from "node:events"
import { createServer, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import type { Tokens } from "../../../src/delegation/Usage.ts"
import { anthropic } from "../../../src/testing/wire/anthropic.ts"
import { chat } from "../../../src/testing/wire/chat.ts"
import { openai } from "../../../src/testing/wire/openai.ts"
import { type Content, textOf, type Wire } from "../../../src/testing/wire/Wire.ts"
import { type Call, now } from "../host/Driver.ts"
import type { Sent } from "./cache.ts"
import { type Job, jobs, type Move } from "./Job.ts"
import { until } from "./util.ts"

interface Item {
  readonly role?: string
  readonly type?: string
  readonly content?: Content
  readonly output?: Content
}

interface Tool {
  readonly name?: string
  readonly function?: { readonly name: string }
  readonly tools?: ReadonlyArray<Tool>
}

interface Body {
  readonly messages?: ReadonlyArray<Item>
  readonly input?: ReadonlyArray<Item>
  readonly tools?: ReadonlyArray<Tool>
}

export interface Model {
  readonly baseURL: string
  /** How many requests it has had, and when the latest came. */
  readonly traffic: { readonly requests: number; readonly lastAt: number }
  /** While `work` runs, requests are added to `sent`, and replies count tokens as a provider with a cache would. */
  readonly billing: <A>(sent: Array<Sent>, work: () => Promise<A>) => Promise<A>
}

/** A message to a worker has the sender's stamp on the line before. */
const jobId = /^(?:\[.*\]\n)?(JOB-\d+;)/

/** A request that belongs to no job is a reflection. A note is the reply that causes the most work. */
const note: Move = { text: ["The tests run with npm test."] }
const fewTokens = { input_tokens: 10, output_tokens: 5 }
const settleMs = 100
let serial = 0

const textsOf = ({ role, content }: Item): ReadonlyArray<string> =>
  role !== "user" ? [] : typeof content === "string" ? [content] : (content ?? []).map(({ text = "" }) => text)

/** Where a provider caches, a reflection comes on top of its job's history. */
const isAside = (text: string): boolean => text.startsWith("[Runtime] Set the job aside")

const jobIn = (items: ReadonlyArray<Item>): Job | undefined => {
  const idIn = (item: Item) => textsOf(item).flatMap((text) => jobId.exec(text)?.[1] ?? [])[0]
  return textsOf(items.at(-1) ?? {}).some(isAside) ? undefined : jobs.get(idIn(items.findLast(idIn) ?? {}) ?? "")
}

const tokensOf = (bytes: number, job: Job | undefined): Tokens => ({
  input_tokens: Math.ceil(bytes / 4),
  cached_tokens: Math.floor(Math.min(job?.requests.at(-2)?.bytes ?? 0, bytes) / 4),
  output_tokens: 50
})

const blocksOf = ({ content }: Item): ReadonlyArray<Item> => (Array.isArray(content) ? content : [])

const isResult = ({ role, type }: Item): boolean =>
  role === "tool" || type === "function_call_output" || type === "tool_result"

const toolBytes = ({ contestant }: Job, { tools = [] }: Body): number => {
  const names = contestant.delegate.map((callWith) => callWith("", "{}").name)
  return tools
    .flatMap((tool) => tool.tools ?? [tool])
    .filter((tool) => names.includes((tool.function ?? tool).name ?? ""))
    .reduce((bytes, tool) => bytes + Buffer.byteLength(JSON.stringify(tool)), 0)
}

/** Codex groups tools in namespaces, which our own client does not. */
const forPeers = (tail: string, call: Call | undefined): string =>
  call?.namespace ? tail.replaceAll('"call_id":', `"namespace":"${call.namespace}","call_id":`) : tail

const encode = (wire: Wire, move: Move, tokens: Tokens): Array<string> => {
  const id = `bench${++serial}`
  const call = move !== "hang" && "call" in move ? move.call : undefined
  const pieces = move === "hang" ? ["Working"] : "text" in move ? move.text : []
  const calls = call ? [{ id: `call_${id}`, name: call.name, arguments: JSON.stringify(call.args) }] : []
  const outline = {
    id,
    model: "scripted",
    reasoning: undefined,
    hasText: !call,
    calls,
    limited: false,
    nextEvent: () => 0
  }
  const events = [wire.head(outline), ...pieces.map((piece) => wire.delta(outline, piece))]
  if (move === "hang") return events
  const tail = wire.tail(outline, pieces.join(""), tokens)
  return [...events, wire === openai ? forPeers(tail, call) : tail]
}

const answer = async (
  wire: Wire,
  raw: Buffer,
  at: number,
  response: ServerResponse,
  sent?: Array<Sent>
): Promise<void> => {
  const json = raw.toString()
  sent?.push({ protocol: wire.protocol, body: json })
  const body = JSON.parse(json) as Body
  const items = body.messages ?? body.input ?? []
  const job = jobIn(items)
  const request = { at, bytes: raw.length, repliedAt: NaN }
  if (job?.requests.push(request) === 1) job.toolBytes = toolBytes(job, body)
  if (job?.plan.script) job.latestBody = json
  const result = wire === anthropic ? items.flatMap(blocksOf).findLast(isResult) : items.findLast(isResult)
  const move = job?.next(textOf(result?.content ?? result?.output)) ?? note
  if (job?.isAwaited !== undefined) await until(10_000, () => job.isAwaited === true).then(() => sleep(settleMs))

  const events = encode(wire, move, sent ? tokensOf(raw.length, job) : fewTokens)
  const writes = job?.plan.chunks ? events : [events.join("")]
  response.writeHead(200, { "content-type": "text/event-stream" }).cork()
  for (const text of writes) response.write(text)
  request.repliedAt = now()
  if (job && move === "hang") response.on("close", () => (job.closedAt = now())).uncork()
  else response.end()
}

/** Serves on loopback for the life of the process. */
export const serveModel = async (): Promise<Model> => {
  const traffic = { requests: 0, lastAt: 0 }
  let sent: Array<Sent> | undefined
  const server = createServer({ noDelay: true, keepAliveTimeout: 600_000 }, (request, response) => {
    const wire = [chat, openai, anthropic].find(({ path }) => request.url?.split("?")[0] === `/v1${path}`)
    if (wire === undefined) return void response.writeHead(404).end("{}")
    const chunks: Array<Buffer> = []
    request.on("data", (chunk: Buffer) => chunks.push(chunk))
    request.on("end", () => {
      traffic.lastAt = now()
      traffic.requests++
      answer(wire, Buffer.concat(chunks), traffic.lastAt, response, sent).catch((error: unknown) =>
        response.writeHead(400).end(JSON.stringify({ error: { message: String(error) } }))
      )
    })
  })
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 8192 }), "listening")
  const billing: Model["billing"] = (list, work) => {
    sent = list
    return work().finally(() => (sent = undefined))
  }
  return { baseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, traffic, billing }
}
