import { useEffect, useRef, useState } from "preact/hooks"
import type { Replies } from "../../daemon/frames.ts"
import type { Failure, Order } from "../protocol.ts"
import { connection, revision } from "./state.ts"

const token = new URLSearchParams(location.search).get("token") ?? ""

export const urlOf = (path: string, query: Readonly<Record<string, string | number | undefined>> = {}): string => {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]))
  return `${path}?${new URLSearchParams([...given, ["token", token]]).toString()}`
}

export interface Result<A> {
  readonly value?: A | undefined
  readonly problem?: string | undefined
}

const request = async <A>(url: string, init: RequestInit): Promise<Result<A>> => {
  try {
    const response = await fetch(url, init)
    connection.value = response.status === 403 ? "refused" : "live"
    if (response.status === 403) return { problem: await response.text() }
    const body: unknown = await response.json()
    return response.ok ? { value: body as A } : { problem: (body as Failure).message }
  } catch {
    if (!init.signal?.aborted) connection.value = "lost"
    return { problem: "The server did not answer." }
  }
}

export const order = <O extends Order>(frame: O): Promise<Result<Replies[O["type"]]>> =>
  request<Replies[O["type"]]>(urlOf("orders"), { method: "POST", body: JSON.stringify(frame) }).finally(
    () => revision.value++
  )

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms))

/** Fetches again when `stamp` changes, one request at a time and with a rest after each. The last value stays meanwhile. */
export const useFetched = <A>(url: string, stamp: string | number): Result<A> => {
  const [result, setResult] = useState<Result<A>>({})
  const wake = useRef(() => {})
  useEffect(() => () => wake.current(), [stamp, url])
  useEffect(() => {
    const leaving = new AbortController()
    const keepFresh = async (): Promise<void> => {
      while (!leaving.signal.aborted) {
        const changed = new Promise<void>((resolve) => (wake.current = resolve))
        const startedAt = performance.now()
        const next = await request<A>(url, { signal: leaving.signal })
        if (leaving.signal.aborted) return
        setResult((last) => ({ value: next.value ?? last.value, problem: next.problem }))
        await sleep(Math.max(150, performance.now() - startedAt))
        await (next.problem === undefined ? changed : Promise.race([changed, sleep(2000)]))
      }
    }
    void keepFresh()
    return () => leaving.abort()
  }, [url])
  return result
}
