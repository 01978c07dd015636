import type { LanguageModelV3, LanguageModelV4 } from "@ai-sdk/provider"
import type * as Duration from "effect/Duration"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import { ModelNotConfigured } from "./errors.ts"
import type { Price } from "./prices.ts"

export type OwnModel = LanguageModelV3 | LanguageModelV4

export interface ModelSettings {
  /** A Chat Completions server. With it, a model's name is sent as it is. */
  readonly baseUrl?: string | undefined
  /** The key for `baseUrl`. It goes nowhere else, and no key from `env` goes there. */
  readonly apiKey?: Redacted.Redacted | undefined
  /** Provider keys, provider base URLs and proxy variables. */
  readonly env: Readonly<Record<string, string | undefined>>
  /** An embedder's own models. A request's `model` is looked up here first. */
  readonly languageModels?: Readonly<Record<string, OwnModel>> | undefined
  /** The longest silence once a reply has begun. */
  readonly stall?: Duration.DurationInput | undefined
  /** The longest wait for a reply to begin. */
  readonly firstToken?: Duration.DurationInput | undefined
  readonly maxAttempts?: number | undefined
  readonly maxOutputTokens?: number | undefined
  readonly contextTokens?: number | undefined
  /** By model, for those that neither their provider nor the table prices. */
  readonly prices?: Readonly<Record<string, Price>> | undefined
  /** With one, a model that has no price is refused. */
  readonly costBudget?: number | undefined
}

/** A model on a server that we connect to ourselves. */
export interface Remote {
  readonly protocol: "chat" | "anthropic" | "openai"
  readonly provider: string
  readonly name: string
  readonly url: URL
  readonly key: Redacted.Redacted | undefined
  readonly proxy: string | undefined
}

export type Route =
  Remote | { readonly protocol: "own"; readonly provider: string; readonly name: string; readonly model: OwnModel }

interface Provider {
  readonly protocol: Remote["protocol"]
  readonly url: string
  readonly urlName: string
  readonly keyName: string
  readonly keyless?: true
  /** Turns the variable's value, as the provider's own tools read it, into a base URL. */
  readonly expand?: (value: string) => string
}

const withVersion = (url: string): string => url.replace(/(\/v1)?\/*$/, "/v1")

/** `OLLAMA_HOST` is also the address that Ollama listens on, so it may be just a host or a port. */
const ollamaUrl = (host: string): string => {
  if (host.includes("://")) return withVersion(host)
  const reachable = host.replace(/^(0\.0\.0\.0|(?=:))/, "127.0.0.1")
  return withVersion(`http://${reachable}${/:\d/.test(host) ? "" : ":11434"}`)
}

const providers = new Map<string, Provider>(
  Object.entries({
    anthropic: {
      protocol: "anthropic",
      url: "https://api.anthropic.com/v1",
      urlName: "ANTHROPIC_BASE_URL",
      keyName: "ANTHROPIC_API_KEY",
      expand: withVersion
    },
    openai: {
      protocol: "openai",
      url: "https://api.openai.com/v1",
      urlName: "OPENAI_BASE_URL",
      keyName: "OPENAI_API_KEY"
    },
    openrouter: {
      protocol: "chat",
      url: "https://openrouter.ai/api/v1",
      urlName: "OPENROUTER_BASE_URL",
      keyName: "OPENROUTER_API_KEY"
    },
    deepseek: {
      protocol: "chat",
      url: "https://api.deepseek.com",
      urlName: "DEEPSEEK_BASE_URL",
      keyName: "DEEPSEEK_API_KEY"
    },
    ollama: {
      protocol: "chat",
      url: "http://127.0.0.1:11434/v1",
      urlName: "OLLAMA_HOST",
      keyName: "OLLAMA_API_KEY",
      keyless: true,
      expand: ollamaUrl
    }
  } as const)
)

/** The variables that hold provider keys. */
export const providerKeyNames: ReadonlyArray<string> = [...providers.values()].map(({ keyName }) => keyName)

type Checked<A> = Either.Either<A, ModelNotConfigured>

const refuse = (problem: string, fix: string): Checked<never> => Either.left(new ModelNotConfigured({ problem, fix }))

const howToName =
  `Set SUBAGENT_MODEL (or pass --model) to provider/name, where provider is one of ${[...providers.keys()].join(", ")}. ` +
  "For any other Chat Completions server, set SUBAGENT_BASE_URL and give the model's plain name"

const urlIn = (variable: string, value: string, example = "http://127.0.0.1:8080/v1"): Checked<URL> =>
  /^https?:\/\//i.test(value) && URL.canParse(value)
    ? Either.right(new URL(value))
    : refuse(`${variable} is not an http or https URL`, `Set it to one, such as ${example}`)

const keyIn = (variable: string, value = ""): Checked<Redacted.Redacted | undefined> => {
  const key = value.trim()
  if (/[^ -~]/.test(key)) return refuse(`${variable} holds a character that no key has`, "Copy the key again")
  return Either.right(key === "" ? undefined : Redacted.make(key))
}

export const isLoopback = ({ hostname }: URL): boolean =>
  /^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/.test(hostname)

/** An entry of `NO_PROXY` is `*`, or a host with its subdomains, on one port or on all. */
const isExempt = ({ hostname, port, protocol }: URL, list: string): boolean =>
  list.split(/[\s,]+/).some((entry) => {
    const host = entry.toLowerCase().replace(/^\*?\./, "")
    const names = [
      hostname,
      hostname.replace(/[[\]]/g, ""),
      `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`
    ]
    return host === "*" || (host !== "" && names.some((name) => `.${name}`.endsWith(`.${host}`)))
  })

/** The proxy for `url` unless `NO_PROXY` exempts it. This machine is never reached through one. */
export const proxyFor = (url: URL, env: ModelSettings["env"]): Checked<string | undefined> => {
  const names = [...(url.protocol === "https:" ? ["https_proxy", "HTTPS_PROXY"] : []), "http_proxy", "HTTP_PROXY"]
  const name = names.find((name) => env[name]?.trim())
  if (name === undefined || isLoopback(url) || isExempt(url, env.no_proxy || env.NO_PROXY || ""))
    return Either.right(undefined)
  const proxy = env[name]?.trim().replace(/^(?!\w+:\/\/)/, "http://") ?? ""
  return Either.map(urlIn(name, proxy, "http://proxy.example:3128"), () => proxy)
}

/** Where requests for `model` go. Does no I/O. */
export const routeOf = (settings: ModelSettings, model: string | undefined): Checked<Route> =>
  Either.gen(function* () {
    const { baseUrl, apiKey, env, languageModels = {} } = settings
    if (!model?.trim()) return yield* refuse("No model is set", howToName)

    const own = Object.hasOwn(languageModels, model) ? languageModels[model] : undefined
    if (own !== undefined) return { protocol: "own", provider: own.provider, name: own.modelId, model: own } as const

    if (baseUrl?.trim()) {
      const url = yield* urlIn("SUBAGENT_BASE_URL", baseUrl.trim())
      const key = yield* keyIn("SUBAGENT_API_KEY", apiKey && Redacted.value(apiKey))
      return { protocol: "chat", provider: "custom", name: model, url, key, proxy: yield* proxyFor(url, env) } as const
    }

    const [prefix = "", ...rest] = model.trim().split("/")
    const [provider, name] = [prefix.toLowerCase(), rest.join("/")]
    const known = providers.get(provider)
    if (name === "") return yield* refuse(`The model "${model}" is not of the form provider/name`, howToName)
    if (known === undefined) return yield* refuse(`The provider "${prefix}" is unknown`, howToName)

    const override = env[known.urlName]?.trim()
    const url = yield* urlIn(known.urlName, override ? (known.expand?.(override) ?? override) : known.url)
    const key = yield* keyIn(known.keyName, env[known.keyName])
    if (key === undefined && !known.keyless) return yield* refuse(`${model} needs an API key`, `Set ${known.keyName}`)
    return { protocol: known.protocol, provider, name, url, key, proxy: yield* proxyFor(url, env) }
  })

/** Where a route leads, without the credentials or query that its URL may carry. */
export const endpointOf = (route: Route): string =>
  route.protocol === "own" ? "an AI SDK model" : route.url.origin + route.url.pathname.replace(/\/+$/, "")

/** Says whether `model` could be used, and if not, exactly what to set. Does no I/O. */
export const checkModel = (
  settings: ModelSettings,
  model: string | undefined
): Either.Either<{ readonly provider: string; readonly endpoint: string }, ModelNotConfigured> =>
  Either.map(routeOf(settings, model), (route) => ({ provider: route.provider, endpoint: endpointOf(route) }))
