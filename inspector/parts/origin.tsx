import type { Origin } from '../../src/model/origin.js';
import { Facts } from './basics.js';

/** Where some code came from. Nothing, if the push recorded nothing. */
export function OriginFacts({ origin }: { origin: Origin | undefined }) {
  if (!origin) return null;
  const { commit, branch, author, dirty, message, packages = {} } = origin;
  const versions = Object.entries(packages).map(([name, version]) => `${name} ${version}`);
  return (
    <div class="origin">
      <Facts
        facts={{
          Commit: commit && (
            <span class="mono" title={commit}>
              {commit.slice(0, 12)}
            </span>
          ),
          Branch: branch,
          Author: author,
          Tree: dirty !== undefined && (dirty ? 'dirty' : 'clean'),
        }}
      />
      {message && <p>{message}</p>}
      {versions.length > 0 && (
        <details>
          <summary>Packages ({versions.length})</summary>
          <p class="mono">{versions.join('\n')}</p>
        </details>
      )}
    </div>
  );
}
