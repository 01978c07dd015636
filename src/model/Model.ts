import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { clip } from "../delegation/text.ts"
import type { Adapter, ModelReply, ModelRequest } from "./Adapter.ts"
import { makeAttempts } from "./Attempt.ts"
import { type Connections, connect } from "./Connections.ts"
import { ContextOverflow, type ModelError, ModelFailed } from "./errors.ts"
import { endpointOf, type ModelSettings, type Route, routeOf } from "./providers.ts"
import { type Cooldown, type GaveUp, withRetries } from "./retry.ts"

export type { ModelReply, ModelRequest } from "./Adapter.ts"
export { ContextOverflow, type ModelError, ModelFailed, ModelNotConfigured } from "./errors.ts"
export { checkModel, type ModelSettings, providerKeyNames } from "./providers.ts"

export class Model extends Context.Tag("effect-subagent/Model")<
  Model,
  {
    /** One whole reply, retried as needed. Interrupting it closes the request, and returns once that is closed. */
    readonly generate: (request: ModelRequest) => Effect.Effect<ModelReply, ModelError>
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

const errorOf = (model: string, route: Route, { failure, attempts, advice }: GaveUp): ModelError => {
  const { kind, status, message } = failure
  const facts = { model, kind, ...(status !== undefined && { status }), detail: presentable(failure.detail, route) }
  if (kind === "overflow") return new ContextOverflow(facts)
  return new ModelFailed({ ...facts, reason: message, advice: `${advice} (${endpointOf(route)})`, attempts })
}

const inSpan = (reply: Effect.Effect<ModelReply, GaveUp>, route: Route): Effect.Effect<ModelReply, GaveUp> => {
  const attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": route.provider,
    "gen_ai.request.model": route.name
  }
  return Effect.useSpan(`chat ${route.name}`, { kind: "client", attributes, captureStackTrace: false }, (span) =>
    Effect.tapBoth(reply, {
      onSuccess: ({ tokens }) =>
        Effect.sync(() => {
          span.attribute("gen_ai.usage.input_tokens", tokens.input_tokens)
          span.attribute("gen_ai.usage.output_tokens", tokens.output_tokens)
        }),
      onFailure: ({ failure }) => Effect.sync(() => span.attribute("error.type", failure.kind))
    })
  )
}

const remember = <A>(cache: Map<string, A>, key: string, make: () => A): A => {
  const value = cache.get(key) ?? make()
  cache.set(key, value)
  return value
}

const make = Effect.fnUntraced(function* (settings: ModelSettings) {
  const servers = new Map<string, Promise<Connections>>()
  const cooldowns = new Map<string, Cooldown>()
  const models = new Map<string, Model["Type"]["generate"]>()
  yield* Effect.addFinalizer(() =>
    Effect.promise(() => Promise.allSettled([...servers.values()].map(async (server) => (await server).close())))
  )

  const attempt = yield* makeAttempts(settings)

  const load = async (route: Route): Promise<Adapter> => {
    if (route.protocol === "own") return (await import("./sdk/adapter.ts")).sdkAdapter(route.model, settings)
    const connections = await remember(servers, route.url.origin, () => connect(route))
    if (route.protocol === "chat") return (await import("./chat/adapter.ts")).chatAdapter(route, connections, settings)
    return (await import("./sdk/hosted.ts")).hostedAdapter(route, connections, settings)
  }

  const generator = (route: Route, adapter: Adapter): Model["Type"]["generate"] => {
    const cooldown = remember(cooldowns, route.provider, () => ({ until: 0 }))
    return (request) => {
      const reply = withRetries(attempt(adapter, request), request, cooldown, settings.maxAttempts)
      // The span ends before the error is given the provider's words, which can quote the prompt.
      return Effect.mapError(inSpan(reply, route), (gaveUp) => errorOf(request.model, route, gaveUp))
    }
  }

  const firstUse = Effect.fnUntraced(function* (request: ModelRequest) {
    const route = yield* routeOf(settings, request.model)
    const adapter = yield* Effect.promise(() => load(route))
    return yield* remember(models, request.model, () => generator(route, adapter))(request)
  })

  return Model.of({ generate: (request) => Effect.suspend(() => (models.get(request.model) ?? firstUse)(request)) })
})
