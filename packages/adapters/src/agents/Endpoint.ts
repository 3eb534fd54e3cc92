import { hash } from "node:crypto"

/**
 * A URL as an identity may hold it: without its user, password, query and fragment, which may be credentials. Some
 * gateways take a key in the path, so a long segment gives way to its digest.
 */
export const endpointOf = (text: string): string => {
  const url = URL.parse(text)
  if (!url?.protocol.startsWith("http")) return "not a URL"
  const path = url.pathname.replace(/[^/]{16,}/g, (segment) => `~${hash("sha256", segment).slice(0, 8)}`)
  return url.origin + path.replace(/\/+$/, "")
}
