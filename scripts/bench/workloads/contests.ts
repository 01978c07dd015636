import { type Contestant, noReflection } from "../contestants.ts"
import type { Workload } from "../harness/Workload.ts"
import { bytes, cancel, cold, latency, memory, throughput } from "./delegation.ts"
import { chunks, depth, oneParent, toolRounds } from "./shapes.ts"

/** The workloads that any product can enter. `otherProtocols` enter only the three main ones. */
export const contests = (
  contestants: ReadonlyArray<Contestant>,
  otherProtocols: ReadonlyArray<Contestant> = []
): ReadonlyArray<Workload> => {
  const libraries = contestants.filter(({ kind }) => kind === "library")
  // For figures that reflection has no part in.
  const withoutVariant = contestants.filter((contestant) => contestant !== noReflection)
  return [
    ...[latency, throughput].map((contest) => contest([...contestants, ...otherProtocols])),
    memory([...withoutVariant, ...otherProtocols]),
    ...[bytes, cancel, cold].map((contest) => contest(withoutVariant)),
    ...[chunks, toolRounds, oneParent, depth].map((contest) => contest(libraries))
  ]
}
