import * as Schema from "@effect/schema/Schema"
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type { HostError } from "../delegation/SessionHost.ts"
import { within } from "../delegation/within.ts"

export class NonConforming extends Schema.TaggedError<NonConforming>()("NonConforming", {
  check: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `It breaks the rule "${this.check}": ${this.problem}`
  }
}

export interface ConformanceCheck {
  readonly name: string
  readonly run: Effect.Effect<void, NonConforming>
}

export interface Patience {
  /** How long a check waits, on the real clock, before it decides that its subject hangs. */
  readonly patience?: Duration.DurationInput
}

export const demand = (holds: unknown, problem: string): Effect.Effect<void, HostError> =>
  holds ? Effect.void : Effect.fail({ message: problem })

const problemIn = (cause: Cause.Cause<unknown>): string => {
  const error = Cause.squash(cause)
  return Predicate.hasProperty(error, "message") ? String(error.message) : String(error)
}

/** `start` builds the subject and forks the rule, in a scope that closes when the check ends. */
export const checkOf = (
  name: string,
  { patience = "20 seconds" }: Patience,
  start: () => Effect.fn.Return<Fiber.Fiber<void, unknown>, unknown, Scope.Scope>
): ConformanceCheck => {
  const hung = (): HostError => ({ message: `it was still waiting after ${Duration.format(patience)}` })
  const run = Effect.gen(start).pipe(
    Effect.flatMap((rule) => Effect.flatten(within(Fiber.await(rule), patience, hung))),
    Effect.scoped,
    Effect.catchAllCause((cause) => new NonConforming({ check: name, problem: problemIn(cause) })),
    Effect.withClock(Clock.make()),
    Logger.withMinimumLogLevel(LogLevel.Warning)
  )
  return { name, run }
}
