// What the whole page shares: where it is, what time it is, and whether the server is there.
import { signal } from "@preact/signals"

export interface Route {
  readonly session: string | undefined
  readonly worker: string | undefined
}

const routeNow = (): Route => {
  const [, session, worker] = location.hash.split("/")
  return { session: session || undefined, worker: worker || undefined }
}

export const route = signal(routeNow())
addEventListener("hashchange", () => (route.value = routeNow()))

export const linkTo = (session = "", worker?: string): string => `#/${session}${worker ? `/${worker}` : ""}`

/** Moves without adding to the browser's history. */
export const go = (session: string, worker?: string): void => {
  history.replaceState(null, "", linkTo(session, worker))
  route.value = routeNow()
}

/** `refused` is a server that has been started again, with another token. */
export const connection = signal<"live" | "lost" | "refused">("live")

export const now = signal(Date.now())
setInterval(() => (now.value = Date.now()), 100)

export const isVisible = signal(!document.hidden)
document.addEventListener("visibilitychange", () => (isVisible.value = !document.hidden))

/** Counts the moments at which stored things may have changed with no event: after an order, or a visit to a terminal. */
export const revision = signal(0)
addEventListener("focus", () => revision.value++)
