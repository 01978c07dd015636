import type { Outcome } from "../delegation/Result.ts"
import type { Worker } from "../delegation/Worker.ts"

const heldAdvice = /None of its edits were applied\. They are held[^.]*\. /

/** An outcome is stored as its turn ends. Only the row knows what has become of a held change since. */
export const asItStands = (outcome: Outcome, { merge: status }: Worker): Outcome => {
  if (status !== "applied" || outcome.merge === undefined) return outcome
  return {
    ...outcome,
    merge: { ...outcome.merge, status, conflicts: [] },
    ...("error" in outcome && { message: outcome.message.replace(heldAdvice, "") })
  }
}
