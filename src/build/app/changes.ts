import path from 'node:path';
import type { Pass } from '../pass-types.js';
import { nameOf, statOf } from '../scan.js';
import type { AppListing } from './scan.js';

/** What editors keep beside a file that is open: Vim's swap and probe files, backups, Emacs's locks. */
const editorsFile = /^(\..*\.sw[a-px]|4913|.*~|\.#.*|#.*#|.*___jb_(tmp|old)___)$/;

/** What an event in an app's folder means, as `Changes` sorts them. */
export function classifyInApp(file: string, pass: Pass, isLink: boolean): 'saved' | 'reshaped' | 'litter' {
  const listing = pass.listing as AppListing;
  const base = path.basename(file);
  if (base === '.gitignore' || listing.links.has(file)) return 'reshaped';
  const name = nameOf(listing, file);
  if (name === undefined || editorsFile.test(base)) return 'litter';
  const stats = statOf(file);
  if (listing.files.has(file)) {
    return stats?.isFile() && !isLink ? 'saved' : 'reshaped';
  }
  return stats && listing.wants(name, stats.isDirectory()) && !listing.isOwnData(file, stats.isDirectory())
    ? 'reshaped'
    : 'litter';
}
