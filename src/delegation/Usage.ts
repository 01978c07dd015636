import * as Schema from "@effect/schema/Schema"

/** What one model request cost. `input_tokens` includes cached tokens, and `output_tokens` includes reasoning. */
export const Tokens = Schema.Struct({
  input_tokens: Schema.Number,
  output_tokens: Schema.Number,
  /** The input that the provider read from its cache. Absent when the host does not say. */
  cached_tokens: Schema.optional(Schema.Number),
  /** Absent when the price is unknown. */
  cost_usd: Schema.optional(Schema.Number)
})
export type Tokens = typeof Tokens.Type

/** A sum of requests. It has `cost_usd` only if all its tokens had a price. */
export const Usage = Schema.Struct({ requests: Schema.Number, ...Tokens.fields })
export type Usage = typeof Usage.Type

export const noTokens: Tokens = { input_tokens: 0, output_tokens: 0 }

export const noUsage: Usage = { requests: 0, ...noTokens }

/** Hides the noise of binary fractions. */
const rounded = (dollars: number): number => Math.round(dollars * 1e12) / 1e12

/** A sum that left out tokens of unknown price would be too low, so it is unknown too. */
const costOfBoth = (...both: readonly [Tokens, Tokens]): Pick<Tokens, "cost_usd"> => {
  const isUnknown = ({ cost_usd }: Tokens): boolean => cost_usd === undefined
  if (both.every(isUnknown) || both.some((part) => isUnknown(part) && totalTokens(part) > 0)) return {}
  return { cost_usd: rounded((both[0].cost_usd ?? 0) + (both[1].cost_usd ?? 0)) }
}

export const addRequest = (usage: Usage, tokens: Tokens): Usage => ({
  requests: usage.requests + 1,
  input_tokens: usage.input_tokens + tokens.input_tokens,
  output_tokens: usage.output_tokens + tokens.output_tokens,
  ...((usage.cached_tokens ?? tokens.cached_tokens) !== undefined && {
    cached_tokens: (usage.cached_tokens ?? 0) + (tokens.cached_tokens ?? 0)
  }),
  ...costOfBoth(usage, tokens)
})

export const totalTokens = (tokens: Tokens): number => tokens.input_tokens + tokens.output_tokens

const count = (tokens = 0): number => (Number.isFinite(tokens) ? Math.max(0, tokens) : 0)

/** A host can report anything, and anything but numbers would make the journal unreadable. */
export const storable = ({ input_tokens, output_tokens, cached_tokens, cost_usd }: Tokens): Tokens => ({
  input_tokens: count(input_tokens),
  output_tokens: count(output_tokens),
  ...(cached_tokens !== undefined && { cached_tokens: count(cached_tokens) }),
  ...(cost_usd !== undefined && count(cost_usd) === cost_usd && { cost_usd: rounded(cost_usd) })
})
