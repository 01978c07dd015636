import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { isDefaultTracer } from "../delegation/span.ts"
import { clip } from "../delegation/text.ts"
import { type Tokens, totalTokens } from "../delegation/Usage.ts"
import { type Client, cutShort, type ModelReply, type ModelRequest } from "./Adapter.ts"
import { makeAttempts } from "./Attempt.ts"
import { withAlternation } from "./alternation.ts"
import { type Connections, connect } from "./Connections.ts"
import { formsWithoutCalls } from "./caching.ts"
import { ContextOverflow, type ModelError, ModelFailed, ModelNotConfigured } from "./errors.ts"
import { forTheBlind, hasImages, withImages } from "./images.ts"
import { Profile } from "./Profile.ts"
import { endpointOf, type ModelSettings, type Route, routeOf } from "./providers.ts"
import { type GaveUp, withRetries } from "./retry.ts"
import { Throttle } from "./Throttle.ts"

export type { ModelReply, ModelRequest } from "./Adapter.ts"
export { ContextOverflow, type ModelError, ModelFailed, ModelNotConfigured } from "./errors.ts"
export { checkModel, type ModelSettings, providerKeyNames } from "./providers.ts"

type Generate = (request: ModelRequest) => Effect.Effect<ModelReply, ModelError>

export class Model extends Context.Tag("effect-subagent/Model")<
  Model,
  {
    /** One whole reply, retried as needed. Interrupting it closes the request, and returns once that is closed. */
    readonly generate: Generate
    /** Refuses a model that is not configured, or that has no price when there is a `costBudget`. */
    readonly check: (model: string) => Effect.Effect<unknown, ModelNotConfigured>
    /** In tokens. Unless the operator has set it, it is known after the model's first response at the earliest. */
    readonly windowOf: (model: string) => number | undefined
    /** In US dollars, for a model that has answered and has a price. */
    readonly costOf: (model: string, tokens: Tokens) => number | undefined
  }
>() {
  /** Loads and connects nothing until the first request. Closing it interrupts its requests and ends its connections. */
  static readonly layer = (settings: ModelSettings): Layer.Layer<Model> => Layer.scoped(this, make(settings))
}

const maxDetail = 500

/** The provider's words as one plain sentence that does not hold the key. */
const presentable = (detail: Redacted.Redacted, route: Route): string => {
  const key = route.protocol === "own" ? undefined : route.key
  const words =
    key === undefined ? Redacted.value(detail) : Redacted.value(detail).replaceAll(Redacted.value(key), "[key]")
  return clip(words.replace(/[\s\p{Cc}]+/gu, " ").trim(), maxDetail).replace(/[^.!?…]$/, "$&.")
}

const errorOf = (model: string, route: Route, { failure, attempts, advice }: GaveUp, window?: number): ModelError => {
  const { kind, status, message } = failure
  const facts = { model, kind, ...(status !== undefined && { status }), detail: presentable(failure.detail, route) }
  if (kind === "overflow") return new ContextOverflow({ ...facts, ...(window !== undefined && { window }) })
  return new ModelFailed({ ...facts, reason: message, advice: `${advice} (${endpointOf(route)})`, attempts })
}

const inSpan = (reply: Effect.Effect<ModelReply, GaveUp>, route: Route): Effect.Effect<ModelReply, GaveUp> => {
  const attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": route.provider,
    "gen_ai.request.model": route.name
  }
  const spanned = Effect.useSpan(
    `chat ${route.name}`,
    { kind: "client", attributes, captureStackTrace: false },
    (span) =>
      Effect.tapBoth(reply, {
        onSuccess: ({ tokens }) =>
          Effect.sync(() => {
            span.attribute("gen_ai.usage.input_tokens", tokens.input_tokens)
            span.attribute("gen_ai.usage.output_tokens", tokens.output_tokens)
            if (tokens.cached_tokens) span.attribute("gen_ai.usage.cache_read.input_tokens", tokens.cached_tokens)
          }),
        onFailure: ({ failure }) => Effect.sync(() => span.attribute("error.type", failure.kind))
      })
  )
  return Effect.tracerWith((tracer) => (isDefaultTracer(tracer) ? reply : spanned))
}

/** Over Responses, llama.cpp calls a reply complete although it filled the window or the output limit. */
const cutIfFull = (reply: ModelReply, window: number | undefined, maxOutput = Infinity): ModelReply =>
  window !== undefined && (totalTokens(reply.tokens) === window || reply.tokens.output_tokens === maxOutput)
    ? { ...reply, ...cutShort(reply.message.text, reply.message.calls.length > 0) }
    : reply

const make = Effect.fnUntraced(function* (settings: ModelSettings) {
  const servers = new Map<string, Promise<Connections>>()
  const throttles = new Map<string, Throttle>()
  const clients = new Map<string, Promise<Client>>()
  const profiles = new Map<string, Profile>()
  const models = new Map<string, Generate>()
  yield* Effect.addFinalizer(() =>
    Effect.promise(() => Promise.allSettled([...servers.values()].map(async (server) => (await server).close())))
  )

  const attempt = yield* makeAttempts(settings)

  const connectTo = async (route: Route): Promise<Client> => {
    if (route.protocol === "own") return (await import("./sdk/adapter.ts")).ownClient(route.model, settings)
    const connections = await servers.getOrInsertComputed(`${route.provider} ${route.url.origin}`, () => connect(route))
    // Ollama speaks the other two protocols as well, and cuts a long prompt as silently there.
    if (route.protocol === "chat" || route.url.port === "11434")
      return (await import("./chat/adapter.ts")).chatClient(route, connections, settings)
    return (await import("./sdk/hosted.ts")).hostedClient(route, connections, settings)
  }

  const profileOf = (model: string, route: Route): Profile =>
    profiles.getOrInsertComputed(model, () => new Profile(model, route, settings))

  const generator = (route: Route, client: Client, profile: Profile): Generate => {
    const throttle = throttles.getOrInsertComputed(route.provider, () => new Throttle())
    const adapter = withImages(withAlternation(client.adapter), client.takesImagesInResults === true)
    let isAsked = client.askWindow === undefined
    const askWindow = Effect.promise(async () => {
      const window = await client.askWindow?.()
      if (typeof window === "number" && window > 0) profile.served = window
      isAsked = true
    })

    const once: Generate = (request) =>
      // The span ends before the error is given the provider's words, which can quote the prompt.
      Effect.matchEffect(
        inSpan(
          withRetries((stalls) => attempt(adapter, request, profile, stalls), request, throttle, settings.maxAttempts),
          route
        ),
        {
          onSuccess: (reply) =>
            Effect.map(isAsked ? Effect.void : askWindow, () =>
              cutIfFull(reply, profile.served, settings.maxOutputTokens)
            ),
          onFailure: (gaveUp): Effect.Effect<never, ModelError> => {
            if (gaveUp.failure.kind !== "overflow") return Effect.fail(errorOf(request.model, route, gaveUp))
            profile.overflowed(gaveUp.failure)
            return Effect.flatMap(askWindow, () =>
              Effect.fail(errorOf(request.model, route, gaveUp, profile.served ?? profile.window))
            )
          }
        }
      )

    const generate: Generate = (request) => {
      const forms = formsWithoutCalls(request, route.name)
      if (forms === undefined) return once(request)
      return Effect.flatMap(once(forms[0]), (reply) => {
        if (reply.message.calls.length === 0) return Effect.succeed(reply)
        request.onRetry?.({ attempt: 1, reason: "the model called a tool when it had none", delayMs: 0 })
        return once(forms[1])
      })
    }

    const { isBlind } = client
    return (request) =>
      isBlind === undefined || !hasImages(request)
        ? generate(request)
        : Effect.flatMap(Effect.promise(isBlind), (isSo) => generate(isSo ? forTheBlind(request) : request))
  }

  const check = Effect.fnUntraced(function* (model: string) {
    const route = yield* routeOf(settings, model)
    if (settings.costBudget === undefined) return route
    const profile = profileOf(model, route)
    yield* Effect.promise(async () => profile.learn())
    if (profile.isPriced) return route
    return yield* new ModelNotConfigured({
      problem: `cost_budget is set, and ${model} has no known price`,
      fix: `Give its input and output prices under [prices.${JSON.stringify(model)}] in config.toml, or use token_budget`
    })
  })

  const firstUse = Effect.fnUntraced(function* (request: ModelRequest) {
    const route = yield* check(request.model)
    const client = yield* Effect.promise(() => clients.getOrInsertComputed(request.model, () => connectTo(route)))
    return yield* models.getOrInsertComputed(request.model, () =>
      generator(route, client, profileOf(request.model, route))
    )(request)
  })

  return Model.of({
    generate: (request) => Effect.suspend(() => (models.get(request.model) ?? firstUse)(request)),
    check,
    windowOf: (model) => profiles.get(model)?.window ?? settings.contextTokens,
    costOf: (model, tokens) => profiles.get(model)?.costOf(tokens)
  })
})
