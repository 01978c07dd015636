import type { Tokens } from "../delegation/Usage.ts"
import { isLoopback, type Route } from "./providers.ts"

/** US dollars for a million tokens. Reading or writing the cache costs as `input` does, unless it is given. */
export interface Price {
  readonly input: number
  readonly output: number
  readonly cache_read?: number | undefined
  readonly cache_write?: number | undefined
}

/** One request, as its provider counted it. Both kinds of cached tokens are among `input_tokens`. */
export interface Counted extends Tokens {
  readonly written_tokens?: number | undefined
}

export type CostOf = (counted: Counted) => number | undefined

/** What `@pydantic/genai-prices` says of a model. */
export interface Listing {
  readonly window: number | undefined
  readonly costOf: CostOf
}

/** The table refuses parts that come to more than their whole, which a careless server can report. */
const partsOf = ({ input_tokens, output_tokens, cached_tokens = 0, written_tokens = 0 }: Counted) => {
  const cache_read_tokens = Math.min(cached_tokens, input_tokens)
  const cache_write_tokens = Math.min(written_tokens, input_tokens - cache_read_tokens)
  return { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens }
}

export const costAt =
  ({ input, output, cache_read = input, cache_write = input }: Price): CostOf =>
  (counted) => {
    const { input_tokens, output_tokens, cache_read_tokens: read, cache_write_tokens: written } = partsOf(counted)
    const fresh = input_tokens - read - written
    return (fresh * input + read * cache_read + written * cache_write + output_tokens * output) / 1e6
  }

/** The table is slow to load, so a local model, which it cannot list, never loads it. It makes no requests. */
export const lookUp = async (route: Route): Promise<Listing | undefined> => {
  const isCustom = route.protocol !== "own" && route.provider === "custom"
  if (route.provider === "ollama" || (isCustom && isLoopback(route.url))) return undefined
  const { calcPrice } = await import("@pydantic/genai-prices")
  const where = isCustom ? { providerApiUrl: route.url.href } : { providerId: route.provider }
  const found = calcPrice({}, route.name, where)
  if (found === null) return undefined
  const provider = { ...found.provider, models: [found.model] }
  return {
    window: found.model.context_window,
    costOf: (counted) => calcPrice(partsOf(counted), route.name, { provider })?.total_price
  }
}
