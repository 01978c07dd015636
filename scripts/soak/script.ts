import * as Effect from "effect/Effect"
import { withoutScratch } from "../../src/agent/scratch.ts"
import { remarks } from "../../src/delegation/remarks.ts"
import { Reply, type Script, type ScriptedRequest } from "../../src/testing/index.ts"
import { replyTo } from "./changes.ts"
import type { Findings } from "./Findings.ts"
import { answerOf, type faults, type Job } from "./jobs.ts"

const faulty: Record<(typeof faults)[number], Reply> = {
  cut: Reply.cut(),
  reset: Reply.reset(),
  overloaded: Reply.error(503),
  "rate limited": Reply.error(429)
}

const opening = ({ text }: { readonly text: string }): string => text.slice(0, text.indexOf("\n"))

/** Checks the results of the calls that the model last made. */
const checkResults = ({ messages, results }: ScriptedRequest, findings: Findings): void => {
  for (const call of messages.findLast((message) => message.role === "assistant")?.calls ?? []) {
    const text = results.findLast(({ callId }) => callId === call.id)?.text ?? ""
    if (text.startsWith("This call was interrupted")) continue
    const { prompt, timeout_s, background, verify, question, arguments: sent } = JSON.parse(call.arguments)
    const expect = (part: string): void => findings.check(text.includes(part), `${call.arguments} gave ${text}`)
    if (call.name === "bash") expect(background ? "runs until you give your answer" : "ran")
    if (call.name === "ask") expect(replyTo(question))
    if (call.name === "mcp") expect(sent.text)
    if (call.name === "mcp") findings.count("mcp calls")
    if (call.name === "bash" && background) findings.count("servers")
    if (call.name !== "subagent") continue
    const job: Job = JSON.parse(prompt)
    const { answer, error, status } = JSON.parse(text)
    const isExpected =
      answer === answerOf(job) ||
      (background && status === "running") ||
      (error === "VerifyFailed" && verify === "false") ||
      error === "ChildCancelled" ||
      (error === "ChildTimedOut" && timeout_s !== undefined) ||
      (error === "ChildFailed" && job.ending === "refuse") ||
      // A 429 that comes as the deadline passes is not waited out, and can end the job just before its timeout does.
      (error === "ChildFailed" && job.ending === "rate limited" && timeout_s !== undefined)
    findings.check(isExpected, `job ${job.tag}, which ends in "${job.ending}", gave ${text}`)
  }
}

/** The scripted model. It plays the latest job in a history, and checks what it is sent. */
export const playJobs = (findings: Findings): Script => {
  const hasFailed = new Set<string>()
  const gatherings = new Map<string, { readonly latch: Effect.Latch; count: number }>()

  const gather = ({ tag }: Job): Effect.Effect<void> => {
    const gathering = gatherings.get(tag) ?? { latch: Effect.unsafeMakeLatch(), count: 0 }
    gatherings.set(tag, gathering)
    if (++gathering.count === 9) gathering.latch.unsafeOpen()
    return gathering.latch.await
  }

  const end = (job: Job): Reply => {
    const answer = answerOf(job)
    switch (job.ending) {
      case "answer":
        return Reply.text(answer)
      case "slow":
        return Reply.text([answer.slice(0, 3), Effect.sleep(50), answer.slice(3)])
      case "gather":
        return Reply.text([gather(job), answer])
      case "hang":
        return Reply.hang()
      case "refuse":
        findings.count("faults")
        return Reply.error(400)
      default:
        if (hasFailed.has(job.tag)) return Reply.text(answer)
        hasFailed.add(job.tag)
        findings.count("faults")
        return faulty[job.ending]
    }
  }

  const repairOf = (job: Job, remark: string): Job["onConflict"] => {
    if (remark.startsWith(opening(remarks.conflict([])))) {
      findings.count("conflicts met")
      return job.onConflict
    }
    if (!remark.startsWith(opening(remarks.checkFailed("", "")))) return undefined
    findings.count("checks failed")
    return job.onFailedCheck
  }

  return (request) => {
    const { messages, system } = request
    if (system.startsWith("You keep notes")) return Reply.text("A note.")
    checkResults(request, findings)
    const steers = messages.flatMap(({ role, text }) => (role === "user" && /\nSteer \S+$/.test(text) ? text : []))
    findings.check(new Set(steers).size === steers.length, `a message arrived twice: ${steers.join(" ")}`)

    const start = messages.findLastIndex(({ role, text }) => role === "user" && text.startsWith("{"))
    const job: Job = JSON.parse(withoutScratch(messages[start]?.text ?? ""))
    const since = messages.slice(start)
    if (since.some(({ text }) => text === remarks.resumed.text)) return Reply.text(answerOf(job))
    const repair = repairOf(job, messages.at(-1)?.text ?? "")
    const calls = repair ? [repair] : job.rounds[since.filter(({ role }) => role === "assistant").length]
    if (calls?.[0]?.name === "bash") findings.count("commands")
    return calls === undefined ? end(job) : Reply.calls(calls, { reasoning: "Thinking." })
  }
}
