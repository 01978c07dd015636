import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { argumentsOf, type InvalidArguments, Text } from "./Arguments.ts"
import type { Convert } from "./aliases.ts"
import { type ChildFailed, NotPermitted, type UnknownSession } from "./errors.ts"
import type { Grant } from "./Grant.ts"
import type { Run } from "./Run.ts"
import type { ToolResult } from "./Tool.ts"
import { lookUp } from "./Tree.ts"

const questionLimit = 4000
const maxQuestions = 20
const grantPattern = /^(?:network|(read|write)[:= ] *(\S[^\0]{0,4095}))$/i

/** Models also write a grant as an object, in the shape that events have or as a kind and a path. */
const fromObject: Convert = (value) => {
  if (!Predicate.isRecord(value)) return Either.right(value)
  const given = Object.entries(value).filter(([, each]) => each !== null && each !== false && each !== "")
  const words = given.flatMap(([key, each]) =>
    each === true ? [key] : /^(read|write)$/.test(key) ? [key, each] : [each]
  )
  if (given.length > 1 && !("path" in value)) return Either.left("ask for one grant at a time")
  return Either.right(
    words.length === 0 ? undefined : (given[0]?.[0] === "path" ? words.toReversed() : words).join(":")
  )
}

export const askArguments = argumentsOf(
  Schema.Struct({
    question: Text(questionLimit, "Short, and clear without your context"),
    grant: Schema.optional(
      Schema.String.pipe(
        Schema.filter((text) => grantPattern.test(text.trim()) || 'expected "network", "read:PATH" or "write:PATH"'),
        Schema.annotations({ jsonSchema: { type: "string", description: "network, read:PATH or write:PATH" } })
      )
    )
  }),
  { aliases: { question: ["prompt", "message", "text"], grant: [["grant", fromObject]] } }
)

const grantOf = (text: string): Grant => {
  const [, access, path] = grantPattern.exec(text.trim()) ?? []
  if (path === undefined) return { network: true }
  return access?.toLowerCase() === "read" ? { read: path } : { write: path }
}

/** The host has the last word on what may be asked for, and says exactly what the person would be opening. */
const vet = Effect.fnUntraced(function* ({ tree, sessionId }: Run, grant: Grant) {
  const { host, questions } = tree.runtime
  if (host.vetGrant === undefined)
    return yield* new NotPermitted({ reason: "Nothing can be granted here. Ask without grant." })
  const mayWiden = questions.attending(tree.id).every((person) => person.mayWiden)
  const vetted = host.vetGrant(yield* lookUp(host, sessionId), grant, mayWiden)
  return yield* Effect.mapError(vetted, ({ message }) => new NotPermitted({ reason: message }))
})

/** Puts a question to the person. What they grant is for this run alone: no sibling, descendant or later turn has it. */
export const ask: (
  run: Run,
  input: unknown
) => Effect.Effect<ToolResult, InvalidArguments | NotPermitted | UnknownSession | ChildFailed> = Effect.fnUntraced(
  function* (run, input) {
    const { question, grant: wanted } = yield* askArguments.decode(input)
    if (++run.questions > maxQuestions) {
      return yield* new NotPermitted({ reason: `A turn may ask ${maxQuestions} questions. Go on with what you know.` })
    }
    const grant = wanted === undefined ? undefined : yield* vet(run, grantOf(wanted))
    const response = yield* run.tree.runtime.questions.ask(run, { text: question, ...(grant && { grant }) })
    const granted = grant !== undefined && response?.allow === true
    if (granted) {
      run.grants = [...run.grants, grant]
      yield* Effect.logInfo(`the person granted ${Object.keys(grant).join()} access for this turn`)
    }
    return {
      ...(response === undefined
        ? { lapsed: true, message: "Nobody answered in time. Go on without it, and say so in your answer." }
        : { answer: response.text ?? "" }),
      ...(grant && { granted })
    }
  }
)
