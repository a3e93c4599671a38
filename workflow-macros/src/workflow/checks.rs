//! The constants that make the compiler report a faulty graph.
//!
//! Core analyses the table once, into a report. One more constant for each place that a fault can lie in
//! reads the report, and panics with that place's span.

use std::collections::BTreeSet;

use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Type, parse_quote};

use super::model::{ParamKind, Workflow};
use super::scope::Scope;
use super::table::shape;
use crate::problems::Problems;
use crate::syntax::{ends, is_named, parts, peel, spell};

// Places are numbered as in core's `graph::check::report`: these three, then for each step its parameters,
// its return type and its three options.
const NO_START: usize = 0;
const NO_STOP: usize = 1;
const DECLARATIONS: usize = 2;
const FIRST_STEP: usize = 3;

/// What the checks add outside any generic context.
pub(super) struct Free {
    pub(super) items: TokenStream,
    pub(super) input: TokenStream,
    pub(super) output: TokenStream,
}

pub(super) fn free(flow: &Workflow, scope: &Scope, problems: &mut Problems) -> Free {
    let or = |ty: &Option<Type>, missing: TokenStream| ty.as_ref().map_or(missing, ToTokens::to_token_stream);
    // A missing input or output type is made the compiler's error type, which no caller's code can mismatch.
    if !flow.checkable {
        let problem = problems.take_first();
        let (input, output) = (or(&flow.input, quote!(__Unknown)), or(&flow.output, quote!(__Unknown)));
        return Free { items: quote!(type __Unknown = #problem;), input, output };
    }
    let report = quote!(__REPORT);
    let end = |ty: &Option<Type>, place: usize| {
        let assertion = assertion(&report, place, 0, true, ends(&flow.self_ty));
        match ty {
            Some(ty) => (ty.to_token_stream(), quote!(const _: () = #assertion;)),
            None => (quote!(<__wf::Missing<{ #assertion; true }> as __wf::End>::Type), TokenStream::new()),
        }
    };
    let ((input, start), (output, stop)) = (end(&flow.input, NO_START), end(&flow.output, NO_STOP));
    let source = source(flow, scope);
    let assertions = assertions(flow, &report);
    let items = quote! {
        #[allow(long_running_const_eval)]
        const __REPORT: &__wf::Report = &__wf::analyse(&__TABLE, &#source);
        #start
        #stop
        #(const _: () = #assertions;)*
    };
    Free { items, input, output }
}

/// The report of one instance of a generic impl, and the statements that read it.
pub(super) fn deferred(flow: &Workflow, scope: &Scope) -> (TokenStream, TokenStream) {
    let source = source(flow, scope);
    let report = quote!(<__Instance<Self>>::REPORT);
    let mut all = assertions(flow, &report);
    all.extend([NO_START, NO_STOP].map(|place| assertion(&report, place, 0, true, ends(&flow.self_ty))));
    (quote!(__wf::analyse(Self::TABLE, &#source)), quote!(#(const { #all };)*))
}

fn assertions(flow: &Workflow, report: &TokenStream) -> Vec<TokenStream> {
    let mut all = vec![assertion(report, DECLARATIONS, 0, true, ends(&flow.self_ty))];
    let mut place = FIRST_STEP;
    let mut add = |at: Option<(Span, Span)>, faults: usize| {
        for nth in 0..faults {
            all.extend(at.map(|at| assertion(report, place, nth, nth + 1 == faults, at)));
        }
        place += 1;
    };
    for step in &flow.steps {
        for param in &step.params {
            add(Some(ends(&param.ty)), members(&param.ty));
        }
        let returns = step.returns.ty();
        add(Some(returns.map_or_else(|| ends(&step.method), ends)), returns.map_or(1, members));
        let options = &step.options;
        add(options.in_flight.as_ref().map(|setting| ends(&setting.key)), 1);
        add(options.deadline.as_ref().map(|setting| ends(&setting.key)), 1);
        add(options.recoveries.as_ref().map(|setting| ends(&setting.key)), 1);
    }
    all
}

/// How many events `ty` spells, and so how many separate errors it may need.
fn members(ty: &Type) -> usize {
    let parts = parts(ty);
    if is_named(ty, "OneOf") || matches!(peel(ty), Type::Tuple(_)) {
        return parts.into_iter().map(members).sum::<usize>().max(1);
    }
    parts.first().map_or(1, |inner| members(inner))
}

/// A call that panics with fault number `nth` of a place, and if it is the `last` with all further ones.
/// Its first and last tokens carry the spans of the place's, so the error underlines the whole place.
fn assertion(report: &TokenStream, place: usize, nth: usize, last: bool, at: (Span, Span)) -> TokenStream {
    let function = Ident::new("__report", at.0);
    let (place, nth) = (Literal::usize_unsuffixed(place), Literal::usize_unsuffixed(nth));
    let mut arguments = Group::new(Delimiter::Parenthesis, quote!(#report, #place, #nth, #last));
    arguments.set_span(at.1);
    quote!(#function #arguments)
}

/// What the checks need beyond the table.
fn source(flow: &Workflow, scope: &Scope) -> TokenStream {
    let (names_input, names_output, endless) =
        (flow.input.is_some(), flow.output.is_some(), flow.is_endless());
    let named = |ty: &Option<Type>| ty.as_ref().and_then(|ty| scope.name(ty));
    let fits = named(&flow.input).zip(named(&flow.output));
    let fits = fits.map(|(input, output)| self::fits(flow, scope, &quote!((#input, #output))));

    let states = flow.states();
    let text = |ty: &Type| ty.to_token_stream().to_string();
    let spellings: Vec<String> = states.iter().map(|ty| text(ty)).collect();
    let references = flow.steps.iter().flat_map(|step| &step.params).filter_map(|param| {
        let spelling = text(param.state()?);
        spellings.iter().position(|other| *other == spelling)
    });
    let referents = states.iter().map(|ty| referent(ty, &states, scope));

    // Naming the impl ties the report to it. If a second block makes the impl ambiguous, the compiler then
    // reports that alone, and not each half of the graph.
    let krate = &flow.options.krate;
    let self_ty = &flow.self_ty;
    let owner = flow.generics.params.is_empty().then(|| quote!(<#self_ty as #krate::Workflow>::graph));
    quote! {
        __wf::Spelling {
            owner: &[#owner],
            names_input: #names_input,
            names_output: #names_output,
            endless: #endless,
            fits: &[#fits],
            references: &[#(#references),*],
            referents: &[#(#referents),*],
        }
    }
}

/// For each parameter and return type, whether it agrees with the workflow's `ends`.
fn fits(flow: &Workflow, scope: &Scope, ends: &TokenStream) -> TokenStream {
    let positions = flow.steps.iter().flat_map(|step| {
        let params =
            step.params.iter().map(|param| matches!(param.kind, ParamKind::Value).then_some(&param.ty));
        params.chain([step.returns.ty()])
    });
    // One spelling is one type, and one mistake if it does not fit.
    let mut asked = BTreeSet::new();
    let fits = positions.map(|ty| {
        let ty = ty.and_then(|ty| scope.wiring(ty).filter(|_| scope.erases_no_end(ty)));
        let ty = ty.filter(|ty| asked.insert(ty.to_string()));
        ty.map_or_else(|| quote!(true), |ty| quote!(<__wf::Pair<#ty, #ends>>::FITS))
    });
    quote!(#(#fits),*)
}

fn referent(ty: &Type, all: &[&Type], scope: &Scope) -> TokenStream {
    let name = spell(ty);
    let shape = match peel(ty) {
        Type::Slice(syn::TypeSlice { elem, .. }) => shape(&parse_quote!(::std::vec::Vec<#elem>), scope),
        _ => shape(ty, scope),
    };
    let own = scope.name(ty);
    let storable = own.as_ref().map_or(quote!(true), |ty| quote!(<__wf::Probe<#ty>>::IS_STATE));
    let same = all.iter().map(|other| match (&own, scope.name(other)) {
        (Some(own), Some(other)) => quote!(<__wf::Pair<#own, #other>>::SAME),
        _ => quote!(true),
    });
    quote!(__wf::Referent { name: #name, shape: #shape, storable: #storable, same: &[#(#same),*] })
}
