import * as ArrayFormatter from "@effect/schema/ArrayFormatter"
import * as JSONSchema from "@effect/schema/JSONSchema"
import * as Schema from "@effect/schema/Schema"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { type Aliases, asksNothing, type Convert, commonAliases } from "./aliases.ts"
import { foldName, nearest } from "./nearest.ts"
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
  /** Takes JSON text or a parsed value. Every field is honoured, or is named in the one error. */
  readonly decode: (input: unknown) => Either.Either<A, InvalidArguments>
}

/** What a tool understands beyond what it advertises, which every request pays for. */
export interface Dialect {
  readonly aliases?: Aliases
  /** Fields of the schema that a model is not told of. */
  readonly unlisted?: ReadonlyArray<string>
}

const maxProblems = 20

const parseOrKeep = (text: string): unknown =>
  Either.getOrElse(
    Either.try((): unknown => JSON.parse(text)),
    () => text
  )

const isBlank = (value: unknown): boolean =>
  value === undefined || value === null || (typeof value === "string" && value.trim() === "")

/** Models send numbers, flags and objects as strings. */
const unquoted = (value: unknown, type: string | undefined): unknown =>
  typeof value === "string" && type !== "string" ? parseOrKeep(type === "boolean" ? value.toLowerCase() : value) : value

/** Keeps only the keywords that help a model, since every request pays for the rest. */
const parametersOf = <A, I>(schema: Schema.Schema<A, I>): Parameters => {
  const { properties = {}, required = [] } = JSONSchema.make(schema) as Partial<JSONSchema.JsonSchema7Object>
  const brief = Object.entries(properties).map(([field, property]) => {
    const { type = "enum" in property ? "string" : "object", description } = property as {
      readonly type?: string
      readonly description?: string
    }
    const isStock = description === undefined || /^an? (non-negative )?(string|number|boolean)$/.test(description)
    return [field, { type, ...(isStock ? {} : { description }) }] as const
  })
  return { type: "object", properties: Object.fromEntries(brief), required }
}

/** By folded name. A field's own name is never taken for another field's alias. */
const spellingsOf = (fields: ReadonlyArray<string>, aliases: Aliases) => {
  const spellings = new Map<string, { readonly field: string; readonly convert: Convert }>(
    fields.map((field) => [foldName(field), { field, convert: Either.right }])
  )
  for (const field of fields) {
    for (const alias of aliases[field] ?? []) {
      const [name, convert] = typeof alias === "string" ? [alias, Either.right] : alias
      if (name === field || !fields.includes(name)) spellings.set(foldName(name), { field, convert })
    }
  }
  return spellings
}

const invalid = (problems: ReadonlyMap<string, string>, advice: string): InvalidArguments => {
  const named = [...problems].slice(0, maxProblems).map(([name, problem]) => [clip(name, 60), problem] as const)
  const each = named.map(([name, problem]) => (named.length > 1 ? `${name}: ${problem}` : problem))
  return new InvalidArguments({ field: named.map(([name]) => name).join(", "), problem: each.join("; ") + advice })
}

/** A tool's arguments, from a flat struct: the JSON Schema that a model sees, and a decoder that drops nothing. */
export const argumentsOf = <A, I>(
  schema: Schema.Schema<A, I>,
  { aliases, unlisted = [] }: Dialect = {}
): Arguments<A> => {
  const { properties, required } = parametersOf(schema)
  const listed = Record.filter(properties, (_, field) => !unlisted.includes(field))
  const fieldList = Object.keys(listed).join(", ") || "no fields"
  const spellings = spellingsOf(Object.keys(properties), { ...commonAliases, ...aliases })
  const decodeFields = Schema.decodeUnknownEither(schema, { errors: "all" })

  const decodeRecord = (input: Record<string, unknown>): Either.Either<A, InvalidArguments> => {
    const values: Record<string, unknown> = {}
    const writtenAs = new Map<string, string>()
    const problems = new Map<string, string>()
    let advice = ""

    for (const [name, given] of Object.entries(input)) {
      const spelling = spellings.get(foldName(name))
      // Models fill the fields that they do not need with blanks.
      if (isBlank(given)) {
        if (spelling !== undefined && required.includes(spelling.field)) values[spelling.field] ??= given
      } else if (spelling !== undefined) {
        const { field, convert } = spelling
        const value = convert(unquoted(given, properties[field]?.type))
        const other = writtenAs.get(field)
        if (Either.isLeft(value)) problems.set(name, value.left)
        else if (other !== undefined && JSON.stringify(values[field]) !== JSON.stringify(value.right)) {
          problems.set(name, `it means the same as ${other} and has another value, so give only ${field}`)
        } else {
          values[field] = value.right
          writtenAs.set(field, name)
        }
      } else if (!asksNothing(name, given)) {
        const meant = nearest(name, Object.keys(properties))
        problems.set(name, `there is no such field${meant === undefined ? "" : ` (did you mean ${meant}?)`}`)
        advice = `. Nothing was done. The tool takes ${fieldList}`
      }
    }

    const decoded = decodeFields(values)
    for (const { path, message } of Either.isLeft(decoded) ? ArrayFormatter.formatErrorSync(decoded.left) : []) {
      const name = writtenAs.get(String(path[0])) ?? String(path[0])
      if (!problems.has(name)) problems.set(name, clip(message, 200))
    }
    return Either.isRight(decoded) && problems.size === 0
      ? Either.right(decoded.right)
      : Either.left(invalid(problems, advice))
  }

  return {
    parameters: { type: "object", properties: listed, required },
    decode: (input) => {
      const parsed = isBlank(input) ? {} : typeof input === "string" ? parseOrKeep(input) : input
      return Predicate.isRecord(parsed)
        ? decodeRecord(parsed)
        : Either.left(
            new InvalidArguments({ field: "arguments", problem: `expected one JSON object with ${fieldList}` })
          )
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
export const Whole = (minimum: number, description?: string): Schema.Schema<number> =>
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
