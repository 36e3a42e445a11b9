// spool/ is `rootswap/spool`: an order hands its work to a standing worker through a private directory. It runs in
// the order's export, and imports only model/ and os/.
export { handOver, type HandOverOptions } from './hand-over.js';
