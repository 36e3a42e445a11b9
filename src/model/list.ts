/** The first few names and how many follow, for a message that must stay short however many there are. */
export function listOf(names: readonly string[], most = 5): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}
