import * as ArrayFormatter from "@effect/schema/ArrayFormatter"
import * as JSONSchema from "@effect/schema/JSONSchema"
import * as Schema from "@effect/schema/Schema"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import type { Parameters } from "./Tool.ts"
import { clip } from "./text.ts"

export class InvalidArguments extends Schema.TaggedError<InvalidArguments>()("InvalidArguments", {
  field: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `Invalid ${this.field}: ${this.problem}. Correct it and call again.`
  }
}

export interface Arguments<A> {
  readonly parameters: Parameters
  /** Takes JSON text or a parsed value. Unknown fields are ignored. */
  readonly decode: (input: unknown) => Either.Either<A, InvalidArguments>
}

const parseOrKeep = (text: string): unknown =>
  Either.getOrElse(
    Either.try((): unknown => JSON.parse(text)),
    () => text
  )

const isBlank = (value: unknown): boolean =>
  value === undefined || value === null || (typeof value === "string" && value.trim() === "")

/** Models send numbers, flags and objects as strings, and fill optional fields with blanks. */
const tidy = ({ properties, required }: Parameters, input: Record<string, unknown>): Record<string, unknown> => {
  const tidied: Record<string, unknown> = {}
  for (const field in properties) {
    const type = properties[field]?.type
    const value = input[field]
    if (value === undefined || (isBlank(value) && !required.includes(field))) continue
    const isQuoted = typeof value === "string" && type !== "string"
    tidied[field] = isQuoted ? parseOrKeep(type === "boolean" ? value.toLowerCase() : value) : value
  }
  return tidied
}

/** Keeps only the keywords that help a model, since every request pays for the rest. */
const parametersOf = <A, I>(schema: Schema.Schema<A, I>): Parameters => {
  const { properties = {}, required = [] } = JSONSchema.make(schema) as Partial<JSONSchema.JsonSchema7Object>
  const brief = Object.entries(properties).map(([field, property]) => {
    const { type, description } = property as { readonly type?: string; readonly description?: string }
    const isStock = description === undefined || /^an? (string|number|boolean)$/.test(description)
    return [field, { type: type ?? "object", ...(isStock ? {} : { description }) }] as const
  })
  return { type: "object", properties: Object.fromEntries(brief), required }
}

/** A tool's arguments, from a flat struct: the JSON Schema that a model sees, and a forgiving decoder. */
export const argumentsOf = <A, I>(schema: Schema.Schema<A, I>): Arguments<A> => {
  const parameters = parametersOf(schema)
  const decode = Schema.decodeUnknownEither(schema)
  return {
    parameters,
    decode: (input) => {
      const parsed = isBlank(input) ? {} : typeof input === "string" ? parseOrKeep(input) : input
      if (!Predicate.isRecord(parsed)) {
        const problem = `expected one JSON object with ${Object.keys(parameters.properties).join(", ") || "no fields"}`
        return Either.left(new InvalidArguments({ field: "arguments", problem }))
      }
      return Either.mapLeft(decode(tidy(parameters, parsed)), (error) => {
        const [issue] = ArrayFormatter.formatErrorSync(error)
        return new InvalidArguments({ field: String(issue?.path[0]), problem: clip(issue?.message ?? "", 200) })
      })
    }
  }
}

/** Text of at most `limit` characters that is not blank. */
export const Text = (limit: number, description: string): Schema.Schema<string> =>
  Schema.String.pipe(
    Schema.filter((text) => {
      if (text.length > limit) return `it has ${text.length} characters and the limit is ${limit}`
      return /\S/.test(text) || "it is blank"
    }),
    Schema.annotations({ jsonSchema: { type: "string", description } })
  )

/** A whole number that is at least `minimum`. */
export const Whole = (minimum: number, description: string): Schema.Schema<number> =>
  Schema.Number.pipe(
    Schema.filter((n) => (Number.isInteger(n) && n >= minimum) || `expected a whole number from ${minimum}, got ${n}`),
    Schema.annotations({ jsonSchema: { type: "integer", description } })
  )

/** A day. It also keeps every delay far below the 24.8 days past which a timer never fires. */
export const maxSeconds = 86_400

/** A positive duration in seconds, up to a day. */
export const Seconds = (description: string): Schema.Schema<number> =>
  Schema.Number.pipe(
    Schema.filter((n) => (n > 0 && n <= maxSeconds) || `expected seconds above 0 and up to ${maxSeconds}, got ${n}`),
    Schema.annotations({ jsonSchema: { type: "number", description } })
  )
