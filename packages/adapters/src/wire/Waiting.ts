/** The approvals and questions that an agent has asked, and that wait for a person's answer. */
import type { Launch } from "@torpor/core/adapter/Adapter"
import type { Request } from "@torpor/core/model/Event"

/** `Ask` is what a dialect needs to answer one. */
export interface Waiting<Ask> {
  /** Shows it to the host. `isEarlier` marks one from work that began before the last message. */
  readonly add: (request: Request, ask: Ask, isEarlier?: boolean) => void
  readonly all: ReadonlyMap<string, Ask>
  /** Removes one that is being answered. */
  readonly take: (id: string) => Ask | undefined
  /** Removes one that needs no answer any more, and tells the host. */
  readonly withdraw: (id: string) => Ask | undefined
}

export const make = <Ask>(emit: Launch["emit"]): Waiting<Ask> => {
  const all = new Map<string, Ask>()
  const take = (id: string) => {
    const ask = all.get(id)
    all.delete(id)
    return ask
  }
  return {
    add: (request, ask, isEarlier) => {
      all.set(request.id, ask)
      emit({ _tag: "Requested", request, isEarlier })
    },
    all,
    take,
    withdraw: (requestId) => {
      const ask = take(requestId)
      if (ask !== undefined) emit({ _tag: "Withdrawn", requestId })
      return ask
    },
  }
}
