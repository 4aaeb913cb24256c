// A link holds its state after the #, which the browser never sends to the server.
import { deflateSync, inflateSync, strFromU8, strToU8 } from "fflate";

const LONGEST = 300_000; // characters of a link
const LARGEST = 1_000_000; // bytes of its state

export function linkTo(tab, state) {
  const json = strToU8(JSON.stringify(state));
  const packed = btoa(strFromU8(deflateSync(json), true));
  if (json.length > LARGEST || packed.length > LONGEST)
    throw new Error("This is too long for a link.");
  const text = packed.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return new URL(`#${tab}=${text}`, location.href).href;
}

/** The tab and the state in the page's address. Anyone can have written them. */
export function readLink() {
  const [tab, text] = location.hash.slice(1).split("=");
  if (!text) return { tab };
  try {
    if (text.length > LONGEST) throw new RangeError();
    const packed = strToU8(atob(text.replaceAll("-", "+").replaceAll("_", "/")), true);
    const json = inflateSync(packed, { out: new Uint8Array(LARGEST) });
    return { tab, state: Object(JSON.parse(strFromU8(json))) };
  } catch {
    return { tab, problem: "This link is damaged or cut short. Ask for the whole link." };
  }
}
