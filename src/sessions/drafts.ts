// A file in a workspace is written beside its place and then renamed. A kill between the two leaves the draft.
import { randomUUID } from "node:crypto"
import { isAlive, me } from "./lock.ts"

export const draftName = (): string => `.subagent_${me}_${randomUUID()}.tmp`

/** Whether `name` is of a draft whose writer has died. */
export const isDeadDraft = (name: string): boolean => {
  const writer = /^\.subagent_(.+)_[0-9a-f-]{36}\.tmp$/.exec(name)?.[1]
  return writer !== undefined && !isAlive(writer)
}
