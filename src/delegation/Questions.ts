import * as Schema from "@effect/schema/Schema"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import type * as Scope from "effect/Scope"
import type { Event, Question } from "./Event.ts"
import type { Run } from "./Run.ts"
import { clip } from "./text.ts"
import { within } from "./within.ts"

export interface Person {
  /** Whether a grant may reach past the operator's own tier. */
  readonly mayWiden: boolean
}

/** A person's reply. Only `allow: true` grants. */
export interface Response {
  readonly question_id: string
  readonly text?: string | undefined
  readonly allow?: boolean | undefined
}

export class UnknownQuestion extends Schema.TaggedError<UnknownQuestion>()("UnknownQuestion", {
  questionId: Schema.String
}) {
  override get message(): string {
    return `Question ${JSON.stringify(clip(this.questionId, 100))} is not open in this session. It may have been answered or have lapsed, so send the worker a message instead.`
  }
}

interface Open {
  readonly run: Run
  readonly question: Question
  /** Undefined when it lapses. */
  readonly response: Deferred.Deferred<Response | undefined>
}

/** Who is attached to each root session, and what they have been asked. A person can come before the tree does. */
export class Questions {
  private readonly people = new Map<string, ReadonlyArray<Person>>()
  private readonly open = new Map<string, Open>()
  private count = 0

  /** When the last person leaves, the open questions lapse. */
  attend(rootId: string, { mayWiden }: Person): Effect.Effect<void, never, Scope.Scope> {
    const person = { mayWiden }
    const arrive = Effect.sync(() => void this.people.set(rootId, [...this.attending(rootId), person]))
    return Effect.acquireRelease(arrive, (): Effect.Effect<unknown> => {
      const others = this.attending(rootId).filter((other) => other !== person)
      if (others.length > 0) return Effect.sync(() => this.people.set(rootId, others))
      this.people.delete(rootId)
      return Effect.forEach(this.openIn(rootId), ({ response }) => Deferred.succeed(response, undefined))
    })
  }

  attending(rootId: string): ReadonlyArray<Person> {
    return this.people.get(rootId) ?? []
  }

  /** The clock runs on, and the question lapses when the turn is told to wrap up. */
  ask(run: Run, asked: Pick<Question, "text" | "grant">): Effect.Effect<Response | undefined> {
    return Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const left = (run.deadline?.warnAt ?? Infinity) - now
      if (left <= 0 || this.attending(run.tree.id).length === 0) return Effect.succeed(undefined)
      // The time keeps an answer that was meant for an earlier process from granting something else.
      const question_id = `q-${now.toString(36)}-${++this.count}`
      const open: Open = {
        run,
        question: { type: "question", question_id, ...asked },
        response: Deferred.unsafeMake(FiberId.none)
      }
      const announce = Effect.sync(() => {
        this.open.set(question_id, open)
        run.emit(open.question)
      })
      return Effect.acquireUseRelease(
        announce,
        () =>
          Effect.orElseSucceed(
            within(open.response, left, () => "lapsed"),
            () => undefined
          ),
        () => Effect.sync(() => this.close(open, "lapsed"))
      )
    })
  }

  answer(rootId: string, response: Response): Effect.Effect<void, UnknownQuestion> {
    return Effect.suspend(() => {
      const open = this.open.get(response.question_id)
      if (open?.run.tree.id !== rootId) return new UnknownQuestion({ questionId: response.question_id })
      this.close(open, "answered")
      return Effect.asVoid(Deferred.succeed(open.response, response))
    })
  }

  snapshot(rootId: string): ReadonlyArray<Event> {
    return this.openIn(rootId).map(({ run, question }) => ({ ...question, ...run.origin }))
  }

  private openIn(rootId: string): ReadonlyArray<Open> {
    return [...this.open.values()].filter(({ run }) => run.tree.id === rootId)
  }

  private close({ run, question: { question_id } }: Open, outcome: "answered" | "lapsed"): void {
    if (this.open.delete(question_id)) run.emit({ type: "answered", question_id, outcome })
  }
}
