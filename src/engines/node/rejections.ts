/** Returns true to take a rejection as its own. */
type Claim = (reason: unknown) => boolean;

const claims = new Set<Claim>();

function onRejection(reason: unknown): void {
  if ([...claims].some((claim) => claim(reason)) || process.listenerCount('unhandledRejection') > 1) return;
  // The rejection comes from the host program, and only this listener kept Node from acting on it. Raise it again.
  process.off('unhandledRejection', onRejection);
  void Promise.reject(reason);
}

/** Offers `claim` each unhandled rejection, until the function returned is called. */
export function watchRejections(claim: Claim): () => void {
  claims.add(claim);
  process.off('unhandledRejection', onRejection).on('unhandledRejection', onRejection);
  return () => {
    claims.delete(claim);
    if (claims.size === 0) process.off('unhandledRejection', onRejection);
  };
}
