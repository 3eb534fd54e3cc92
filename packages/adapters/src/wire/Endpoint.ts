/** A URL as an identity may hold it: without its user, password, query and fragment, which may be credentials. */
export const endpointOf = (text: string): string => {
  const url = URL.parse(text)
  return url?.protocol.startsWith("http") ? url.origin + url.pathname.replace(/\/+$/, "") : "not a URL"
}
