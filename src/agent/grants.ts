import * as Effect from "effect/Effect"
import { NotPermitted } from "../delegation/errors.ts"
import type { Grant } from "../delegation/Grant.ts"
import { hasNetwork, ownFiles, type Policy } from "../sandbox/Policy.ts"
import { follow, isWithin } from "../sandbox/paths.ts"
import { absolute, readable, writable } from "../tools/access.ts"
import { onFile } from "../tools/files.ts"

const pastCeiling = new NotPermitted({
  reason: "That is more than the operator lets a person grant here. Go on without it, and say what you lacked."
})

/**
 * A grant as the person must see it, with its path free of links. `ceiling` is the policy that it must stay within,
 * if there is one.
 */
export const vetGrant = Effect.fnUntraced(function* (policy: Policy, ceiling: Policy | undefined, grant: Grant) {
  if ("network" in grant) return ceiling === undefined || hasNetwork(ceiling) ? grant : yield* pastCeiling
  const given = "read" in grant ? grant.read : grant.write
  const path = yield* onFile(given, () => follow(absolute(policy, given)).end)
  if (isWithin(path, policy.stateHome) || ownFiles(policy).includes(path)) {
    return yield* new NotPermitted({ reason: `${path} is the agent's own, and cannot be granted.` })
  }
  if (ceiling !== undefined) {
    yield* Effect.mapError("read" in grant ? readable(ceiling, path) : writable(ceiling, path), () => pastCeiling)
  }
  return "read" in grant ? { read: path } : { write: path }
})
