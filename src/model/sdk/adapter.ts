import { hash } from "node:crypto"
import { setTimeout } from "node:timers/promises"
import type {
  LanguageModelV4,
  LanguageModelV4FinishReason,
  LanguageModelV4StreamPart,
  SharedV4ProviderOptions
} from "@ai-sdk/provider"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import type { AssistantMessage, ToolCall } from "../../delegation/Message.ts"
import { messageOf } from "../../delegation/text.ts"
import { type Adapter, type Client, cutShort, type Listener, type ModelRequest, type Outcome } from "../Adapter.ts"
import { connectionFailure, Failure, providerFailure } from "../Failure.ts"
import { distinctCalls, providerData } from "../history.ts"
import { fieldsOf, listOf, stringOf } from "../json.ts"
import type { ModelSettings, OwnModel } from "../providers.ts"
import { type Part, promptOf, toolsOf } from "./prompt.ts"

/** How long a model that ignores its abort signal can hold up an interrupt. */
const abortGraceMillis = 1000

/** Lets the transport tell a request of bytes that its provider package drops, such as pings. */
export const listeners = new WeakMap<AbortSignal, Listener>()

interface Block {
  readonly type: Part["type"]
  readonly providerOptions: SharedV4ProviderOptions
  text: string
}

/** Builds one reply from the parts of a stream. */
const makeReply = (request: ModelRequest, listener: Listener, origin: string) => {
  const blocks: Array<Block> = []
  const open = new Map<string, Block>()
  const calls: Array<ToolCall> = []
  let hasBegunCall = false

  const extend = (type: Block["type"], id: string, text: string, metadata: SharedV4ProviderOptions = {}): void => {
    const key = type + id
    let block = open.get(key)
    if (block === undefined) {
      block = { type, text: "", providerOptions: {} }
      blocks.push(block)
      open.set(key, block)
    }
    block.text += text
    for (const [provider, fields] of Object.entries(metadata)) {
      block.providerOptions[provider] = { ...block.providerOptions[provider], ...fields }
    }
    listener.progress(text.length)
  }

  const outcome = ({ unified, raw }: LanguageModelV4FinishReason): Outcome => {
    if (unified === "content-filter") return Either.left(new Failure("filtered"))
    if (unified === "error") return Either.left(new Failure("server", { detail: raw }))
    // Provider packages report a stream that simply stopped in either way.
    if (unified === "interrupted" || (unified === "other" && raw === undefined)) return Either.left(new Failure("cut"))
    const text = blocks.reduce((all, block) => (block.type === "text" ? all + block.text : all), "")
    if (unified === "length") return Either.right(cutShort(text, hasBegunCall || calls.length > 0))
    const parts = blocks.map(({ type, text, providerOptions }): Part => {
      if (type === "reasoning") return { type, text, providerOptions }
      return type === "text" ? { type, length: text.length, providerOptions } : { type, providerOptions }
    })
    const message = { role: "assistant", text, calls: distinctCalls(calls, request.messages) } as const
    return Either.right({ message: { ...message, provider: { origin, parts } }, finish: "complete" })
  }

  return (part: LanguageModelV4StreamPart): Outcome | undefined => {
    switch (part.type) {
      case "text-start":
      case "text-end":
      case "reasoning-start":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning"
        extend(type, part.id, "", part.providerMetadata)
        // Hidden reasoning sends nothing until it ends.
        listener.expectSilence(part.type === "reasoning-start")
        if (part.type.endsWith("end")) open.delete(type + part.id)
        break
      }
      case "text-delta":
        extend("text", part.id, part.delta, part.providerMetadata)
        listener.text(part.delta)
        break
      case "reasoning-delta":
        extend("reasoning", part.id, part.delta, part.providerMetadata)
        break
      case "ping":
        listener.progress(0)
        break
      case "tool-input-start":
        hasBegunCall = true
        break
      case "tool-input-delta":
        listener.progress(part.delta.length)
        break
      case "tool-call":
        if (part.providerExecuted) break
        calls.push({ id: part.toolCallId, name: part.toolName, arguments: part.input })
        extend("tool-call", String(calls.length), part.toolName, part.providerMetadata)
        break
      case "finish": {
        const { inputTokens, outputTokens } = part.usage
        listener.usage({
          input_tokens: inputTokens.total ?? 0,
          output_tokens: outputTokens.total ?? 0,
          cached_tokens: inputTokens.cacheRead,
          written_tokens: inputTokens.cacheWrite
        })
        return outcome(part.finishReason)
      }
      case "error":
        return Either.left(failureOf(part.error))
      default:
    }
    return undefined
  }
}

/** By shape and not by class, since an embedder's model may come with its own copy of the SDK. */
const failureOf = (error: unknown): Failure => {
  const { statusCode, responseBody, responseHeaders, response, cause } = fieldsOf(error)
  if (!(error instanceof Error)) return providerFailure(JSON.stringify(response ?? error ?? null))
  if (typeof statusCode === "number" && statusCode >= 300) {
    return providerFailure(stringOf(responseBody) || error.message, statusCode, fieldsOf(responseHeaders))
  }
  if (/^AI_(JSONParse|TypeValidation|EmptyResponse|InvalidResponse)/.test(error.name)) return new Failure("garbled")
  if (/^AI_(Load|Invalid|Unsupported|NoSuch)/.test(error.name)) return new Failure("refused", { detail: error.message })
  if (cause instanceof Error) return failureOf(cause)
  return "code" in error ? connectionFailure(error) : providerFailure(messageOf(error))
}

/** Any AI SDK language model. The `openai` options go with every request. */
export const sdkAdapter = (
  model: LanguageModelV4,
  { maxOutputTokens }: ModelSettings,
  openai: SharedV4ProviderOptions[string] = {}
): Adapter => {
  const origin = `${model.provider}/${model.modelId}`
  /** Digests of replies whose signed reasoning the provider no longer accepts, as when the key or history changes. */
  const stale = new Set<string>()
  const digestOf = (message: AssistantMessage): string => hash("sha1", JSON.stringify(message.provider ?? null))
  const partsOf = (message: AssistantMessage): ReadonlyArray<Part> =>
    stale.size > 0 && stale.has(digestOf(message))
      ? []
      : (listOf(providerData(message, origin).parts) as ReadonlyArray<Part>)

  const adapt = (request: ModelRequest, failure: Failure): Failure => {
    if (failure.kind !== "refused" || !/signature|encrypted.content/i.test(Redacted.value(failure.detail)))
      return failure
    const replies = request.messages.filter((message) => message.role === "assistant")
    if (!replies.some((message) => partsOf(message).some(({ type }) => type === "reasoning"))) return failure
    for (const message of replies) stale.add(digestOf(message))
    return new Failure("adapted")
  }

  return (request, listener) => {
    const abort = new AbortController()
    listeners.set(abort.signal, listener)
    let reader: ReadableStreamDefaultReader<LanguageModelV4StreamPart> | undefined

    const read = async (): Promise<Outcome> => {
      const add = makeReply(request, listener, origin)
      const { stream } = await model.doStream({
        prompt: promptOf(request, model.modelId, partsOf),
        ...toolsOf(request, model.provider),
        ...(maxOutputTokens === undefined ? {} : { maxOutputTokens }),
        providerOptions: { openai: { ...openai, promptCacheKey: request.cacheKey } },
        abortSignal: abort.signal
      })
      reader = stream.getReader()
      while (!abort.signal.aborted) {
        const { done, value } = await reader.read()
        if (done) break
        const outcome = add(value)
        if (outcome !== undefined) return outcome
      }
      return Either.left(new Failure("cut"))
    }
    const settled = read()
      .catch((error: unknown) => Either.left(failureOf(error)))
      .then((outcome) => listener.end(Either.mapLeft(outcome, (failure) => adapt(request, failure))))

    return {
      cut: (failure) => listener.end(Either.left(failure)),
      release(succeeded) {
        if (!succeeded) abort.abort()
        const stopped = Promise.allSettled([reader?.cancel(), settled])
        return succeeded ? undefined : Promise.race([stopped, setTimeout(abortGraceMillis, undefined, { ref: false })])
      }
    }
  }
}

/** Of all that we send, only an image has another shape in version 3. */
export const ownClient = (model: OwnModel, settings: ModelSettings): Client => ({
  adapter: sdkAdapter(model as LanguageModelV4, settings),
  isBlind: async () => model.specificationVersion === "v3"
})
