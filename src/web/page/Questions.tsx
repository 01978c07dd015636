import type { VNode } from "preact"
import { useEffect, useState } from "preact/hooks"
import type { Origin, Question } from "../../delegation/Event.ts"
import { describeGrant } from "../../delegation/Grant.ts"
import { inline } from "../../delegation/wording.ts"
import { order } from "./api.ts"
import { type Live, nameOf } from "./Live.ts"
import { Button, Field, Text, useAction } from "./parts.tsx"

/** A card that has just appeared or moved up takes no click for this long, since that was aimed at something else. */
const settlingMs = 500

/** The grant is in our words and next to the buttons, whatever the question says. Enter in the field allows nothing. */
const Card = ({ question, name, place }: { question: Question & Origin; name: string; place: number }): VNode => {
  const { session_id, question_id, grant } = question
  const [text, setText] = useState("")
  const [settledAt, setSettledAt] = useState<number>()
  useEffect(() => {
    const timer = setTimeout(() => setSettledAt(place), settlingMs)
    return () => clearTimeout(timer)
  }, [place])
  const action = useAction(settledAt !== place)
  const reply = (allow?: boolean): void =>
    action.run(
      () => order({ type: "answer", session_id, question_id, text, allow }),
      () => "Answered."
    )
  return (
    <section class="question" aria-label={`Question from ${name}`}>
      <h3>{name} asks</h3>
      <Text>{question.text}</Text>
      {grant && (
        <p class="grant">
          Let {name} <b>{inline(describeGrant(grant))}</b>, for this turn?
        </p>
      )}
      <div class="compose">
        <Field
          label={grant ? "A note, if you like" : "Your answer"}
          value={text}
          onChange={setText}
          onEnter={grant ? undefined : () => reply()}
        />
        {grant && (
          <Button action={action} onPress={() => reply(false)}>
            Deny
          </Button>
        )}
        <Button action={action} kind="primary" onPress={() => reply(grant && true)}>
          {grant ? "Allow" : "Answer"}
        </Button>
      </div>
      {action.notice}
    </section>
  )
}

export const Questions = ({ live }: { live: Live }): VNode => (
  <div class="questions" aria-live="polite">
    {live.questions.map((question, place) => {
      const asker = live.member(question.worker)
      return (
        <Card
          key={question.question_id}
          question={question}
          place={place}
          name={asker ? inline(nameOf(asker)) : "A worker"}
        />
      )
    })}
  </div>
)
