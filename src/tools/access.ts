import { homedir } from "node:os"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import { whyReadOnly } from "../sandbox/explain.ts"
import { type Fence, fenceForReading, fenceOf, locate, type Place } from "../sandbox/Fence.ts"
import type { Policy } from "../sandbox/Policy.ts"
import { isWithin } from "../sandbox/paths.ts"
import { type Extent, zoneAt } from "../sandbox/zones.ts"
import { AccessRefused, type ToolError } from "./errors.ts"
import { onFile } from "./files.ts"

/** Not normalised, because what `..` means depends on the links before it. */
export const absolute = ({ workspace }: Policy, path: string): string =>
  path.startsWith("/") ? path : /^~(\/|$)/.test(path) ? homedir() + path.slice(1) : `${workspace}/${path}`

const visible = (policy: Policy, fence: Fence, path: string): Effect.Effect<Place, ToolError> =>
  Effect.filterOrFail(
    onFile(path, () => locate(fence, absolute(policy, path))),
    ({ access }) => access !== "hidden",
    () => new AccessRefused({ path, reason: "it is hidden from this session, unless the user adds it to read_paths" })
  )

type Readable = Place & { readonly fence: Fence }

const readableIn = (extent: Extent, policy: Policy, path: string): Effect.Effect<Readable, ToolError> =>
  Effect.flatMap(fenceForReading(policy, extent), (fence) =>
    Effect.map(visible(policy, fence, path), (place) => ({ ...place, fence }))
  )

/** Where `path` leads, if the session may read it, and a fence that is right for all that is below it. */
export const readable = (policy: Policy, path: string): Effect.Effect<Readable, ToolError> =>
  readableIn("workspace", policy, path).pipe(
    Effect.filterOrFail((place) => isWithin(place.path, policy.workspace), constVoid),
    Effect.orElse(() => readableIn("all", policy, path))
  )

/** Where `path` leads, if the session may write it. */
export const writable: (policy: Policy, path: string) => Effect.Effect<Place, ToolError> = Effect.fnUntraced(
  function* (policy, path) {
    const fence = yield* fenceOf(policy)
    const place = yield* onFile(path, () => locate(fence, absolute(policy, path)))
    if (place.access === "write" && zoneAt(fence.zones, place.path).layers !== undefined) {
      const reason = "it is in an ignored folder, which is not merged from your copy. To try a change there, use bash"
      return yield* new AccessRefused({ path, reason })
    }
    if (place.access === "write") return place
    return yield* new AccessRefused({ path, reason: whyReadOnly(policy, fence, place.path) })
  }
)
