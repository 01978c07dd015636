import * as Redacted from "effect/Redacted"
import { type Fields, fieldsOf, listOf, parseJson, stringOf } from "./json.ts"

const later = "Try again later, or use another model."

/** Every way for a request to fail. One that is `passing` is worth another attempt. */
const kinds = {
  connection: { passing: true, says: "the connection failed", advice: "Check that the server is up and reachable." },
  stalled: { passing: true, says: "the reply stalled", advice: later },
  cut: { passing: true, says: "the reply ended before it was finished", advice: later },
  garbled: {
    passing: true,
    says: "the reply is not a model's",
    advice: "Check the base URL and any proxy. For a Chat Completions server, set SUBAGENT_BASE_URL."
  },
  busy: { passing: true, says: "the provider is rate limiting", advice: later },
  server: { passing: true, says: "the provider reported an error", advice: later },
  /** The adapter has changed what it sends, so the next attempt needs no delay. */
  adapted: { passing: true, says: "the server wants the request in another form", advice: later },
  overflow: { passing: false, says: "the request is too long", advice: "Shorten it." },
  quota: { passing: false, says: "the quota is used up", advice: "Check the account's credit and limits." },
  denied: { passing: false, says: "access was denied", advice: "Check the API key." },
  refused: { passing: false, says: "the request was refused", advice: "Check the model's name and the base URL." },
  untrusted: { passing: false, says: "the certificate is not trusted", advice: "Name its CA in NODE_EXTRA_CA_CERTS." },
  filtered: { passing: false, says: "a content filter stopped the reply", advice: "Reword the task." },
  oversized: { passing: false, says: "the reply passed the size limit", advice: "Ask for less at a time." }
}

interface Facts {
  readonly detail?: string | undefined
  readonly status?: number | undefined
  readonly headers?: Fields | undefined
}

/** Why one attempt failed. Its `message` is safe for logs and spans; the provider's words stay redacted. */
export class Failure {
  readonly kind: keyof typeof kinds
  readonly status: number | undefined
  readonly message: string
  readonly passing: boolean
  readonly advice: string
  readonly detail: Redacted.Redacted
  readonly #headers: Fields

  constructor(kind: keyof typeof kinds, { detail = "", status, headers = {} }: Facts = {}) {
    this.kind = kind
    this.status = status
    this.message = kinds[kind].says + (status === undefined ? "" : ` (HTTP ${status})`)
    this.passing = kinds[kind].passing
    this.advice = kinds[kind].advice
    this.detail = Redacted.make(detail)
    this.#headers = headers
  }

  /** How many milliseconds from `now` the provider asked to be left alone. */
  retryAfter(now: number): number {
    const after = stringOf(this.#headers["retry-after"])
    const exact = Number.parseFloat(stringOf(this.#headers["retry-after-ms"]))
    return [exact, Number(after) * 1000, Date.parse(after) - now].find((millis) => millis >= 0) ?? 0
  }
}

const anyOf = (...patterns: ReadonlyArray<RegExp>): RegExp => new RegExp(patterns.map((p) => p.source).join("|"), "i")

const tooLong = anyOf(
  /context[_ ](length|size|window|limit)[_ ]((has been |is )?exceed|is (only )?\d)/,
  /maximum (context|prompt|model) length/,
  /(exceed|longer than|greater than|larger than|overflows).{0,40}context[_ ](length|size|window|limit)/,
  /(prompt|input|request|conversation) (is |was )?too (long|large)/,
  /(input|prompt) (token count|length|tokens).{0,40}exceed|exceeds (the )?max(imum)? (allowed )?(input )?length/,
  /exceeded model token limit|reduce the length of the messages|request_too_large|range of input length/
)
const outOfCredit = anyOf(
  /insufficient[_ ](quota|balance|credits?|funds)|exceeded_current_quota|billing_hard_limit/,
  /exceeded your current quota|credit balance|(spend|spending|usage) limit/
)
/** Gemini words its per-minute limits like an empty account. */
const clearsSoon = /per.?minute|retry in \d/i

/** The model wrote a call or JSON that the provider could not parse. Another sample will differ. */
const badSample =
  /tool_use_failed|output_parse_failed|json_validate_failed|failed_generation|(error parsing|failed to parse) tool.call/i

/** The statuses that go with error types, for an error that arrives inside a stream. */
const statusByType: ReadonlyArray<readonly [RegExp, number]> = [
  [/rate_?limit|resource_exhausted|quota/i, 429],
  [/authentication|permission|api_key/i, 401],
  [/invalid_|not_?found|bad_?request/i, 400]
]

const statusIn = (error: Fields): number => {
  const stated = [error.code, error.status, error.status_code].map(Number).find((code) => code >= 400 && code < 600)
  const type = `${stringOf(error.code)} ${stringOf(error.type)} ${stringOf(error.status)}`
  return stated ?? statusByType.find(([pattern]) => pattern.test(type))?.[1] ?? 500
}

const kindOf = (status: number, text: string): keyof typeof kinds => {
  // Such an error quotes the model, whose words could match anything below.
  if (badSample.test(text)) return "server"
  if (status === 402 || (status < 500 && outOfCredit.test(text) && !clearsSoon.test(text))) return "quota"
  // OpenAI answers 429 to a request that is larger than a whole minute's allowance, and waiting cannot help that.
  if (status === 429) return /request too large/i.test(text) ? "overflow" : "busy"
  if (status === 413 || tooLong.test(text)) return "overflow"
  if (/content_(filter|policy)/i.test(text)) return "filtered"
  if (status === 401 || status === 403 || status === 407) return "denied"
  return status === 408 || status === 409 || (status >= 500 && status !== 501) ? "server" : "refused"
}

/** The start of an error body says what went wrong, and bounds what the patterns cost. */
const maxErrorText = 8192

/** The readable part of a body that is not JSON. Of an HTML page, that is its title. */
export const gist = (body: string): string => /<title>([^<]*)/i.exec(body)?.[1] ?? body.slice(0, maxErrorText)

/** Reads a provider's error body. Without a status, it came inside a reply that began well. */
export const providerFailure = (body: string, status?: number, headers?: Fields): Failure => {
  const json = parseJson(body)
  const outer = fieldsOf(listOf(json)[0] ?? json)
  const error = { ...outer, ...fieldsOf(outer.error) }
  const words = stringOf(error.message) || stringOf(outer.error) || stringOf(outer.detail) || gist(body)
  // A router keeps the words of the provider behind it here.
  const detail = `${words} ${stringOf(fieldsOf(error.metadata).raw)}`
  return new Failure(kindOf(status ?? statusIn(error), body.slice(0, maxErrorText)), { detail, status, headers })
}

export const connectionFailure = (error: Error): Failure => {
  const code = "code" in error ? stringOf(error.code) : ""
  const kind = code === "EMSGSIZE" ? "oversized" : /CERT|_VERIFY_/.test(code) ? "untrusted" : "connection"
  return new Failure(kind, { detail: error.message || code })
}
