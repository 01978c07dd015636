import * as Effect from "effect/Effect"
import type { Image } from "../delegation/Message.ts"
import { orUndefined } from "../sandbox/paths.ts"
import type { FileFailed } from "./errors.ts"
import { onFile, readAt } from "./files.ts"

// The strictest provider's limits. In base64, that many bytes are 5 MB.
const maxBytes = 3_750_000
const maxSide = 8000

/** The formats that every provider takes, by how their files begin. */
const signatures = {
  "image/png": /^89504e470d0a1a0a/,
  "image/jpeg": /^ffd8ff/,
  "image/gif": /^474946383[79]61/,
  "image/webp": /^52494646.{8}57454250/
}

/** Text can begin as a GIF does, and has no NUL. */
export const imageTypeOf = (start: Buffer): string | undefined =>
  start.includes(0)
    ? Object.entries(signatures).find(([, signature]) => signature.test(start.toString("hex", 0, 16)))?.[0]
    : undefined

const shrink = "Make a smaller copy with bash, and read that"

/** The whole of an open file that begins as an image of this `type` does. */
export const loadImage = (path: string, fd: number, size: number, type: string): Effect.Effect<Image, FileFailed> =>
  Effect.flatMap(
    Effect.promise(() => import("image-meta")),
    ({ imageMeta }) =>
      onFile(path, () => {
        if (size > maxBytes) throw new Error(`it has ${size} bytes and an image may have ${maxBytes}. ${shrink}`)
        const bytes = readAt(fd, 0, size)
        const { width, height } = orUndefined(() => imageMeta(bytes)) ?? {}
        if (!width || !height) throw new Error("it is a damaged image")
        if (Math.max(width, height) > maxSide) {
          throw new Error(`it is ${width}x${height} and an image may have ${maxSide} pixels a side. ${shrink}`)
        }
        return { type, width, height, data: bytes.toString("base64") }
      })
  )
