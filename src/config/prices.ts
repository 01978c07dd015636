import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { clip } from "../delegation/text.ts"
import type { Price } from "../model/prices.ts"
import { quote } from "../telemetry/line.ts"

const fields = ["input", "output", "cache_read", "cache_write"]

export const pricesFix =
  'Write "model" = { input = 3, output = 15 }, in US dollars for a million tokens. cache_read and cache_write are optional'

/** One entry of `[prices]`, or what is wrong with it. */
export const readPrice = (given: unknown): Either.Either<Price, string> => {
  if (!Predicate.isRecord(given)) return Either.left("is not a table of prices")
  const price: Record<string, number> = {}
  for (const [key, value] of Object.entries(given)) {
    const field = key.toLowerCase().replaceAll("-", "_")
    if (Predicate.isRecord(value)) return Either.left("is part of a name with a dot, which needs quotes")
    if (!fields.includes(field) || field in price) return Either.left(`has a stray field, ${quote(clip(key, 64))}`)
    const dollars = typeof value === "string" && /^\s*\d+(\.\d+)?\s*$/.test(value) ? Number(value) : value
    if (typeof dollars !== "number" || !Number.isFinite(dollars) || dollars < 0)
      return Either.left(`has no price as its ${field}`)
    price[field] = dollars
  }
  const { input, output } = price
  return input === undefined || output === undefined
    ? Either.left("needs both input and output")
    : Either.right({ ...price, input, output })
}
