import type { VNode } from "preact";
import { buildHref, navigate, type Route, type View } from "../lib/route.js";

interface Props {
  view: View;
  params: Route["params"];
  /** The route parameter that it sets. */
  name: string;
  placeholder: string;
}

/** A field that filters a list by an exact value. */
export const SearchFilter = ({ view, params, name, placeholder }: Props): VNode => (
  <input
    type="search"
    placeholder={placeholder}
    aria-label={`Filter by ${name}`}
    key={params[name]}
    defaultValue={params[name]}
    onChange={(event) => navigate(buildHref(view, undefined, { ...params, [name]: event.currentTarget.value.trim() }))}
  />
);
