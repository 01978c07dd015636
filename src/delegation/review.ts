import * as Either from "effect/Either"
import { InvalidOutput, NoAnswer } from "./errors.ts"
import type { OutputCheck } from "./SessionHost.ts"
import type { Stop } from "./Worker.ts"

export interface Answer {
  readonly answer: string
  readonly stop: Stop
  readonly output?: unknown
}

/** Models wrap JSON in a code fence, and introduce it, however they are asked not to. */
const parseAnswer = (answer: string): Either.Either<unknown, unknown> => {
  const parse = (text: string): Either.Either<unknown, unknown> => Either.try((): unknown => JSON.parse(text))
  const fenced = answer.slice(answer.indexOf("```") + 3, answer.lastIndexOf("```")).replace(/^json/i, "")
  return Either.orElse(parse(answer), () => parse(answer.includes("```") ? fenced : ""))
}

/** Decides whether a turn's last text can be handed over as its answer. */
export const review = (
  text: string,
  stop: Stop,
  check: OutputCheck | undefined
): Either.Either<Answer, NoAnswer | InvalidOutput> => {
  const answer = text.toWellFormed()
  if ((stop === "answered" || stop === "deadline") && !/\S/.test(answer)) return Either.left(new NoAnswer({}))
  if (check === undefined) return Either.right({ answer, stop })
  const output = parseAnswer(answer)
  if (Either.isLeft(output)) return Either.left(new InvalidOutput({ problem: "it is not JSON", answer }))
  const problem = check(output.right)
  return problem === undefined
    ? Either.right({ answer, stop, output: output.right })
    : Either.left(new InvalidOutput({ problem, answer }))
}
