/** How a system's file events differ from Linux's. */
export interface Platform {
  /** How late an event may come. Silence for less than this does not show that a folder is still. */
  eventLagMs: number;
  /** Whether one recursive watch covers the folder, in place of one watch for each directory. */
  recursive: boolean;
}

export function platformOf(system: NodeJS.Platform): Platform {
  return {
    // macOS hands over events in batches, 50 ms apart.
    eventLagMs: system === 'darwin' ? 60 : 0,
    // Windows cannot rename a directory while a watch is open on any directory below it.
    recursive: system === 'win32',
  };
}
