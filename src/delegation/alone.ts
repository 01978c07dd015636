// For a tool table that has `subagent` and none of the other subagent tools.
import * as Either from "effect/Either"
import { InvalidArguments } from "./Arguments.ts"
import type { ToolDefinition, ToolResult } from "./Tool.ts"
import { type SubagentArguments, subagentArgumentsListing } from "./task.ts"
import { plainSubagent } from "./tools.ts"

const { parameters, decode } = subagentArgumentsListing(["prompt", "timeout_s", "intent"])

export const definitionAlone: ToolDefinition = { ...plainSubagent, parameters }

export const decodeAlone = (input: unknown): Either.Either<SubagentArguments, InvalidArguments> =>
  Either.filterOrLeft(
    decode(input),
    ({ background }) => !background,
    () => new InvalidArguments({ field: "background", problem: "its outcome could not reach you, so leave it out" })
  )

const otherTool = /\bsubagent_(send|list|result|delete|changes|roles)\b/

/** A result without advice to call a tool that the model lacks. */
export const resultAlone = ({ answer, message, ...result }: ToolResult): ToolResult => ({
  ...result,
  ...(typeof answer === "string" && {
    answer: result.truncated
      ? answer.replace(/Read on with [^[\]\n]{1,200}\]$/, "For the rest, delegate again and ask for less at a time.]")
      : answer
  }),
  ...(typeof message === "string" && {
    message: message
      .split(/(?<=\. |\n)/)
      .filter((sentence) => !otherTool.test(sentence))
      .join("")
      .trim()
  })
})
